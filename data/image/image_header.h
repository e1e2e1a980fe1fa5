#pragma once

#include <cstdint>
#include <string_view>

namespace fovea {

enum class ImageFormat { kJpeg, kPng, kWebp, kBmp };

// What a file's structure says, without decoding its pixels.
struct ImageHeader {
  ImageFormat format;
  int64_t width = 0;  // As stored, before any turning; zero if the bytes end too soon to tell.
  int64_t height = 0;
  bool complete = false;  // The decoders would fill in what a truncated file lacks, so this is checked first.
  int orientation = 1;    // EXIF's, 1 to 8.
};

// Takes a whole file or its beginning. Fails on a format that Fovea does not read, and on a wrong checksum.
ImageHeader inspect_image(std::string_view bytes);

}  // namespace fovea
