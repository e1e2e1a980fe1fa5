// stb_image_write lays out the files. Left alone it tries five filters on every row and has a slow deflate of its own,
// which would make writing a map cost more than predicting it on a GPU.

#include <libdeflate.h>

#include <cmath>
#include <cstdlib>

#include "fovea/data/image/codecs/codecs.h"

// The caller frees the result.
static unsigned char* compress_for_stb(unsigned char* data, int length, int* compressed_length, int) {
  thread_local const std::unique_ptr<libdeflate_compressor, void (*)(libdeflate_compressor*)> compressor(
      libdeflate_alloc_compressor(1), libdeflate_free_compressor);
  const size_t bound = libdeflate_zlib_compress_bound(compressor.get(), length);
  auto* out = static_cast<unsigned char*>(std::malloc(bound));
  if (out != nullptr) {
    *compressed_length = static_cast<int>(libdeflate_zlib_compress(compressor.get(), data, length, out, bound));
  }
  return out;
}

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

using namespace codecs;
using namespace std::string_literals;

std::string chunks_of(const ImageTags& tags) {
  std::string chunks;
  if (std::vector<unsigned char> profile(tags.profile.begin(), tags.profile.end()); !profile.empty()) {
    int length = 0;
    const Owned<unsigned char> packed(compress_for_stb(profile.data(), profile.size(), &length, 0), std::free);
    chunks += png_chunk("iCCP", "ICC profile\0\0"s + std::string(packed.get(), packed.get() + length));
  }
  if (tags.dpi_x > 0) {
    const auto per_metre = [](double dpi) { return big_endian_bytes(std::lround(dpi * 100 / kCentimetresPerInch)); };
    chunks += png_chunk("pHYs", per_metre(tags.dpi_x) + per_metre(tags.dpi_y) + '\1');
  }
  return chunks;
}

}  // namespace

std::string codecs::png_chunk(const std::string& type, const std::string& data) {
  return big_endian_bytes(data.size()) + type + data + big_endian_bytes(checksum(type + data));
}

std::string encode_png(const Image& image, const ImageTags& tags) {
  constexpr int kDifferenceFromRowAbove = 2;
  [[maybe_unused]] static const int filter = stbi_write_force_png_filter = kDifferenceFromRowAbove;
  check_encodable(image, "PNG", 1 << 24);
  const auto append = [](void* text, void* data, int size) {
    static_cast<std::string*>(text)->append(static_cast<const char*>(data), size);
  };
  std::string png;
  if (stbi_write_png_to_func(append, &png, image.width, image.height, image.channels, image.pixels.data(), 0) == 0) {
    fail("out of memory while encoding a PNG of {} x {}", image.width, image.height);
  }
  png.insert(kPngHeaderBytes, chunks_of(tags));
  return png;
}

void write_png(const std::filesystem::path& path, const Image& image) {
  write_file(path, encode_png(image).insert(kPngHeaderBytes, kPngSoftwareChunk), Durable::no);
}

}  // namespace fovea
