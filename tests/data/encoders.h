#pragma once

#include <string>
#include <vector>

#include "fovea/data/image/image.h"

namespace fovea::testing {

// Smooth, with no symmetry, so that JPEG keeps it and any turn or swap of channels shows.
Image gradient(int width, int height, int channels);

// The largest difference of two images; 256 if their shapes differ.
int difference(const Image& a, const Image& b);

std::string big_endian(uint32_t value, int length);
std::string little_endian(uint32_t value, int length);
std::string exif_block(int orientation, bool big = true);

struct PngOptions {
  int depth = 8;  // Below 8 the pixels are written as they are; at 16 they are multiplied by `scale`.
  int scale = 257;
  bool interlaced = false;
  std::string palette;  // With one, the image's one channel holds indices.
  std::string transparency;
  std::string exif;
};

std::string png_chunk(const std::string& type, const std::string& data);
std::string png_file(const Image& image, const PngOptions& options = {});

struct JpegOptions {
  bool progressive = false;
  bool ycck = false;  // For four channels, which are inverted CMYK as Adobe's programs write it.
  std::string exif;
};

std::string jpeg_file(const Image& image, const JpegOptions& options = {});
std::string bmp_file(const Image& rgb);

}  // namespace fovea::testing
