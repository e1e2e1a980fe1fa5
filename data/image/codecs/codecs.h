#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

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
void check_size(int64_t width, int64_t height);
void check_encodable(const Image& image, const char* format, int longest_side);
[[noreturn]] void fail_truncated();
[[noreturn]] void fail_without_library(const char* format, const char* package, const char* option);

// The 8-bit image of 16-bit samples.
Image from_16_bits(std::span<const uint16_t> samples, int width, int channels, Wanted wanted);
// For files whose colours are stored multiplied by alpha.
void divide_by_alpha(Image& image);

// Takes the orientation from EXIF, or else from XMP. Takes the resolution from EXIF, unless `decoded` has one.
void read_metadata(Decoded& decoded, std::string_view exif, std::string_view xmp);
constexpr double kCentimetresPerInch = 2.54;
void set_resolution(ImageTags& tags, double x, double y, bool per_centimetre);

// Reading past the end gives nothing, or zero.
std::string_view slice(std::string_view bytes, size_t at, size_t length = std::string_view::npos);
uint32_t big_endian(std::string_view bytes, size_t at, size_t length);
uint32_t little_endian(std::string_view bytes, size_t at, size_t length);
std::string big_endian_bytes(uint32_t value);
std::string little_endian_bytes(uint32_t value);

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
