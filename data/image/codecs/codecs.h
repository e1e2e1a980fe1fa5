#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <span>

#include "fovea/base/error.h"
#include "fovea/base/file.h"
#include "fovea/data/image/image_file.h"

// One decoder for each file format, and what they share. Programs use image_file.h.

namespace fovea::codecs {

enum class Wanted {
  kOrientation,  // No pixels.
  kPicture,
  kLevels,  // The pixels of a mask; see read_levels.
};

struct Decoded {
  Image image;          // As stored, before any turning.
  int orientation = 0;  // 0 until the file has given one.
  bool lossy = false;
  ImageTags tags;
  std::vector<Colour> palette;
};

// Takes a whole file. One that is truncated is an error, although most libraries would fill in what is missing.
using Decoder = Decoded(std::string_view bytes, Wanted wanted);
Decoder decode_jpeg, decode_png, decode_webp, decode_heif, decode_tiff, decode_gif, decode_bmp, decode_pnm;

// The pixels of a PNG, GIF or BMP file.
Image decode_with_stb(std::string_view bytes, Wanted wanted);

// Every decoder calls this on the header's word, before it allocates.
inline void check_size(int64_t width, int64_t height) {
  if (static_cast<double>(width) * static_cast<double>(height) > kMaxPixels) {
    fail("{} x {} pixels is over the limit of {} megapixels", width, height, kMaxPixels / 1'000'000);
  }
  if (width < 1 || height < 1) fail("the file holds no pixels");
}

inline void check_encodable(const Image& image, const char* format, int longest_side) {
  if (image.empty() || image.channels > 4 || image.area() > kMaxPixels) {
    fail("cannot encode an image of {} x {} with {} channels", image.width, image.height, image.channels);
  }
  if (std::max(image.width, image.height) > longest_side) {
    fail("a {} cannot be {} x {}: its sides are at most {} pixels", format, image.width, image.height, longest_side);
  }
}

[[noreturn]] inline void fail_truncated() { fail("the file is truncated"); }

[[noreturn]] inline void fail_without_library(const char* format, const char* package, const char* option) {
  fail("this build has no {}: use PNG or JPEG, or install {} and build with -D{}=ON", format, package, option);
}

// The 8-bit image of 16-bit samples.
inline Image from_16_bits(std::span<const uint16_t> samples, int width, int channels, Wanted wanted) {
  Image image(width, static_cast<int>(samples.size() / channels / width), channels);
  const auto is_alpha = [&](size_t i) { return image.has_alpha() && i % channels == channels - 1; };
  bool keep = wanted == Wanted::kLevels;
  for (size_t i = 0; keep && i < samples.size(); ++i) keep = samples[i] <= 255 || is_alpha(i);
  for (size_t i = 0; i < samples.size(); ++i) image.pixels[i] = keep && !is_alpha(i) ? samples[i] : samples[i] >> 8;
  return image;
}

// For files whose colours are stored multiplied by alpha.
inline void divide_by_alpha(Image& image) {
  for (size_t i = 0; i < image.pixels.size(); i += image.channels) {
    const int alpha = image.pixels[i + image.channels - 1];
    for (int c = 0; alpha > 0 && c < image.channels - 1; ++c) {
      image.pixels[i + c] = std::min(255, (image.pixels[i + c] * 255 + alpha / 2) / alpha);
    }
  }
}

// Takes the orientation from EXIF, or else from XMP. Takes the resolution from EXIF, unless `decoded` has one.
void read_metadata(Decoded& decoded, std::string_view exif, std::string_view xmp);
constexpr double kCentimetresPerInch = 2.54;
void set_resolution(ImageTags& tags, double x, double y, bool per_centimetre);

// Reading past the end gives nothing, or zero.
inline std::string_view slice(std::string_view bytes, size_t at, size_t length = std::string_view::npos) {
  return bytes.substr(std::min(at, bytes.size()), length);
}

inline uint32_t big_endian(std::string_view bytes, size_t at, size_t length) {
  uint32_t value = 0;
  if (at + length > bytes.size()) return 0;
  for (size_t i = 0; i < length; ++i) value = value << 8 | static_cast<uint8_t>(bytes[at + i]);
  return value;
}

inline uint32_t little_endian(std::string_view bytes, size_t at, size_t length) {
  return __builtin_bswap32(big_endian(bytes, at, length)) >> (32 - 8 * length);
}

inline std::string little_endian_bytes(uint32_t value) {
  std::string bytes;
  for (int shift = 0; shift < 32; shift += 8) bytes += static_cast<char>(value >> shift);
  return bytes;
}

inline std::string big_endian_bytes(uint32_t value) { return little_endian_bytes(__builtin_bswap32(value)); }

constexpr std::string_view kPngSignature = "\x89PNG\r\n\x1a\n";
constexpr size_t kPngHeaderBytes = 33;   // The signature and the IHDR chunk.
constexpr size_t kPngColourTypeAt = 25;  // It is 0 for grey, and 3 for a palette.
// Names Fovea as a file's software: the chunk's length, type, keyword, text and checksum.
constexpr std::string_view kPngSoftwareChunk("\0\0\0\x0etEXtSoftware\0Fovea\x6e\xe7\x8a\xf0", 26);
std::string png_chunk(const std::string& type, const std::string& data);

// An object of a C library, with the function that frees it.
template <typename Object>
using Owned = std::unique_ptr<Object, std::function<void(Object*)>>;

}  // namespace fovea::codecs
