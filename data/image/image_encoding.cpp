// stb_image_write lays out the files. Left alone it tries five filters on every row and has a slow deflate of its own,
// which would make writing a map cost more than predicting it on a GPU.

#include <libdeflate.h>

#include <cstdlib>
#include <memory>

#include "fovea/base/error.h"
#include "fovea/base/file.h"
#include "fovea/data/image/image_file.h"

namespace {

[[maybe_unused]] unsigned char* compress_for_stb(unsigned char* data, int length, int* compressed_length, int) {
  thread_local const std::unique_ptr<libdeflate_compressor, void (*)(libdeflate_compressor*)> compressor(
      libdeflate_alloc_compressor(1), libdeflate_free_compressor);
  const size_t bound = libdeflate_zlib_compress_bound(compressor.get(), length);
  auto* out = static_cast<unsigned char*>(std::malloc(bound));
  if (out != nullptr) {
    *compressed_length = static_cast<int>(libdeflate_zlib_compress(compressor.get(), data, length, out, bound));
  }
  return out;
}

}  // namespace

#ifndef __clang_analyzer__
#define STB_IMAGE_WRITE_STATIC
#define STB_IMAGE_WRITE_IMPLEMENTATION
#endif
#define STBI_WRITE_NO_STDIO
#define STBIW_ZLIB_COMPRESS compress_for_stb
#define STBIW_CRC32(buffer, length) libdeflate_crc32(0, buffer, length)
#include <stb_image_write.h>

namespace fovea {
namespace {

void append(void* text, void* data, int size) {
  static_cast<std::string*>(text)->append(static_cast<const char*>(data), size);
}

constexpr size_t kPngHeaderBytes = 33;  // The signature and IHDR.
// Its length, type, keyword, text and checksum.
constexpr std::string_view kSoftwareChunk("\0\0\0\x0etEXtSoftware\0Fovea\x6e\xe7\x8a\xf0", 26);

void check_encodable(const Image& image) {
  if (image.empty() || image.channels > 4 || image.area() > kMaxPixels) {
    fail("cannot encode an image of {} x {} with {} channels", image.width, image.height, image.channels);
  }
}

}  // namespace

std::string encode_png(const Image& image) {
  constexpr int kDifferenceFromRowAbove = 2;
  [[maybe_unused]] static const int filter = stbi_write_force_png_filter = kDifferenceFromRowAbove;
  check_encodable(image);
  std::string png;
  if (stbi_write_png_to_func(append, &png, image.width, image.height, image.channels, image.pixels.data(), 0) == 0) {
    fail("out of memory while encoding a PNG of {} x {}", image.width, image.height);
  }
  return png;
}

std::string encode_jpeg(const Image& image, int quality) {
  check_encodable(image);
  if (image.width > 0xffff || image.height > 0xffff) fail("a JPEG cannot be {} x {}", image.width, image.height);
  std::string jpeg;
  stbi_write_jpg_to_func(append, &jpeg, image.width, image.height, image.channels, image.pixels.data(), quality);
  return jpeg;
}

void write_png(const std::filesystem::path& path, const Image& image) {
  write_file(path, encode_png(image).insert(kPngHeaderBytes, kSoftwareChunk), Durable::no);
}

bool is_from_write_png(const std::filesystem::path& path) {
  const MappedFile file(path);
  return file.bytes().size() > kPngHeaderBytes && file.bytes().substr(kPngHeaderBytes).starts_with(kSoftwareChunk);
}

}  // namespace fovea
