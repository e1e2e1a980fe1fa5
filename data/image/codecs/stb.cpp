// PNG and GIF through stb_image. It gives only pixels and overlooks damage, so each file's structure is walked first.

#include <cstdlib>

#include "fovea/base/text.h"
#include "fovea/data/image/codecs/codecs.h"

// Static, so that a program with its own copy of stb_image still links.
#ifndef __clang_analyzer__
#define STB_IMAGE_STATIC
#define STB_IMAGE_IMPLEMENTATION
#endif
#define STBI_ONLY_PNG
#define STBI_ONLY_GIF
#define STBI_ONLY_BMP
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#include <stb_image.h>

namespace fovea::codecs {
namespace {

// Gives nothing for data that is damaged, or larger than any real profile or text.
std::string inflate(std::string_view packed) {
  constexpr int kLimit = 16 << 20;
  const Owned<char> text(static_cast<char*>(std::malloc(kLimit)), std::free);
  if (!text) throw std::bad_alloc();
  const int length = stbi_zlib_decode_buffer(text.get(), kLimit, packed.data(), static_cast<int>(packed.size()));
  return {text.get(), static_cast<size_t>(std::max(length, 0))};
}

std::string_view after(char separator, std::string_view text) { return slice(slice(text, text.find(separator)), 1); }

// The content of a chunk that starts with a keyword.
std::string keyed_content(std::string_view type, std::string_view data) {
  const std::string_view rest = after('\0', data);
  if (type == "tEXt") return std::string(rest);
  if (type != "iTXt") return inflate(slice(rest, 1));
  const std::string_view text = after('\0', after('\0', slice(rest, 2)));  // Past the language and a translation.
  return rest.starts_with('\1') ? inflate(text) : std::string(text);
}

// ImageMagick and GIMP keep EXIF in a text chunk: three lines of heading, then lines of hexadecimal digits.
std::string from_raw_profile(std::string_view text) {
  std::string digits(after('\n', after('\n', after('\n', text))));
  std::erase(digits, '\n');
  std::string bytes;
  for (size_t i = 0; i + 1 < digits.size(); i += 2)
    bytes += parse_integer<uint8_t>(digits.substr(i, 2), 16).value_or(0);
  return bytes;
}

}  // namespace

Image decode_with_stb(std::string_view bytes, Wanted wanted) {
  if (wanted == Wanted::kOrientation) return {};
  const auto* data = reinterpret_cast<const stbi_uc*>(bytes.data());
  const int length = static_cast<int>(bytes.size());
  Image image;
  const auto load = [&](auto loader) {
    auto* samples = loader(data, length, &image.width, &image.height, &image.channels, 0);
    if (samples == nullptr) fail("the image cannot be decoded ({})", stbi_failure_reason());
    return Owned<std::remove_pointer_t<decltype(samples)>>(samples, stbi_image_free);
  };
  if (stbi_is_16_bit_from_memory(data, length) != 0) {
    const auto samples = load(stbi_load_16_from_memory);
    return from_16_bits({samples.get(), image.area() * image.channels}, image.width, image.channels, wanted);
  }
  const auto samples = load(stbi_load_from_memory);
  image.pixels.assign(samples.get(), samples.get() + image.area() * image.channels);
  return image;
}

Decoded decode_png(std::string_view bytes, Wanted wanted) {
  Decoded decoded;
  std::string exif, xmp;
  std::string_view type;
  for (size_t at = kPngSignature.size(), length = 0; type != "IEND"; at += length + 12) {
    length = big_endian(bytes, at, 4);
    if (at + length + 12 > bytes.size()) fail_truncated();
    type = bytes.substr(at + 4, 4);
    const std::string_view data = bytes.substr(at + 8, length);
    const bool is_text = type == "tEXt" || type == "zTXt" || type == "iTXt";
    if (type == "IHDR") check_size(big_endian(data, 0, 4), big_endian(data, 4, 4));
    if (type == "IDAT" && checksum(data, checksum(type)) != big_endian(bytes, at + 8 + length, 4)) {
      fail("the file is damaged: a PNG checksum is wrong");
    }
    if (type == "pHYs" && data.ends_with('\1')) {
      set_resolution(decoded.tags, big_endian(data, 0, 4) / 100.0, big_endian(data, 4, 4) / 100.0, true);
    }
    if (type == "PLTE" && big_endian(bytes, kPngColourTypeAt, 1) == 3) {
      for (size_t i = 0; i + 3 <= length; i += 3) std::copy_n(&data[i], 3, decoded.palette.emplace_back().begin());
    }
    if (type == "iCCP") decoded.tags.profile = keyed_content(type, data);
    if (type == "eXIf") exif = data;
    if (is_text && data.starts_with("XML:com.adobe.xmp")) xmp = keyed_content(type, data);
    if (is_text && data.starts_with("Raw profile type exif") && exif.empty()) {
      exif = from_raw_profile(keyed_content(type, data));
    }
  }
  read_metadata(decoded, exif, xmp);
  decoded.image = decode_with_stb(bytes, wanted);
  return decoded;
}

Decoded decode_gif(std::string_view bytes, Wanted wanted) {
  // The screen's header and each picture's have a byte of flags, which says whether a colour table follows.
  const auto table_bytes = [&](size_t at) {
    const uint32_t flags = big_endian(bytes, at, 1);
    return flags >= 0x80 ? 6 << (flags & 7) : 0;
  };
  size_t at = 13 + table_bytes(10);
  if (at > bytes.size()) fail_truncated();
  check_size(little_endian(bytes, 6, 2), little_endian(bytes, 8, 2));
  // Extensions and then the first picture must be whole. Each ends with a list of blocks, the last of which is empty.
  for (bool is_picture = false; !is_picture; ++at) {
    is_picture = slice(bytes, at, 1) == ",";
    at += is_picture ? 11 + table_bytes(at + 9) : 2;
    while (const uint32_t length = big_endian(bytes, at, 1)) at += 1 + length;
    if (at >= bytes.size()) fail_truncated();
  }
  return {decode_with_stb(bytes, wanted)};
}

}  // namespace fovea::codecs
