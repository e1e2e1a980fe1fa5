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

// What a camera stores for an upright RGB picture, by the EXIF standard's table of where row 0 and column 0 lie.
Image as_stored(const Image& upright, int orientation);

// Has an ICC profile's header, which names its colour space: "RGB ", "GRAY" or "CMYK".
std::string icc_profile(const std::string& space);
std::string zlib_stream(const std::string& data);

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
  bool arithmetic = false;
};

// The file with one more segment, such as APP1 (0xe1), at its start.
std::string with_segment(std::string jpeg, int marker, const std::string& data);
std::string jpeg_file(const Image& image, const JpegOptions& options = {});
std::string bmp_file(const Image& rgb);

}  // namespace fovea::testing
