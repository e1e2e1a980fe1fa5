#include "fovea/data/image/image_header.h"

#include <libdeflate.h>
#include <libexif/exif-data.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <string>

#include "fovea/base/error.h"

namespace fovea {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kExifTag = "Exif\0\0"sv;

// Reading past the end gives nothing, or zeros.
std::string_view slice(std::string_view bytes, size_t at, size_t length) {
  return bytes.substr(std::min(at, bytes.size()), length);
}

uint32_t big_endian(std::string_view bytes, size_t at, size_t length) {
  uint32_t value = 0;
  if (at + length > bytes.size()) return 0;
  for (size_t i = 0; i < length; ++i) value = value << 8 | static_cast<uint8_t>(bytes[at + i]);
  return value;
}

uint32_t little_endian(std::string_view bytes, size_t at, size_t length) {
  return __builtin_bswap32(big_endian(bytes, at, length)) >> (32 - 8 * length);
}

int exif_orientation(std::string_view exif) {
  std::string block(exif.starts_with(kExifTag) ? "" : kExifTag);
  block += exif;
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(block.data()), block.size()), exif_data_unref);
  const ExifEntry* entry = data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->size < exif_format_get_size(entry->format) || entry->size < 2) return 1;
  const ExifByteOrder order = exif_data_get_byte_order(data.get());
  const uint32_t value =
      entry->format == EXIF_FORMAT_LONG ? exif_get_long(entry->data, order) : exif_get_short(entry->data, order);
  return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
}

// Skips segments by their lengths, since one may hold a thumbnail with an end marker of its own.
ImageHeader inspect_jpeg(std::string_view bytes) {
  ImageHeader header{ImageFormat::kJpeg};
  bool has_scan = false;
  for (size_t at = 2; (at = bytes.find('\xff', at)) < bytes.size() - 1;) {
    const uint32_t marker = big_endian(bytes, ++at, 1);
    if (marker == 0xd9) {
      header.complete = has_scan;
      break;
    }
    has_scan = has_scan || marker == 0xda;
    const bool has_segment = marker >= 0xc0 && marker != 0xff && (marker < 0xd0 || marker > 0xd8);
    if (!has_segment) continue;
    const size_t length = std::max(big_endian(bytes, at + 1, 2), 2U);
    const std::string_view segment = slice(bytes, at + 3, length - 2);
    if (marker <= 0xcf && marker != 0xc4 && marker != 0xc8 && marker != 0xcc && header.width == 0) {
      header.height = big_endian(segment, 1, 2);
      header.width = big_endian(segment, 3, 2);
    }
    if (marker == 0xe1 && segment.starts_with(kExifTag) && header.orientation == 1) {
      header.orientation = exif_orientation(segment);
    }
    at += 1 + length;
  }
  return header;
}

ImageHeader inspect_png(std::string_view bytes) {
  ImageHeader header{ImageFormat::kPng};
  for (size_t at = 8; !header.complete;) {
    const size_t length = big_endian(bytes, at, 4);
    if (at + length + 12 > bytes.size()) break;
    const std::string_view type = bytes.substr(at + 4, 4), data = bytes.substr(at + 8, length);
    if (type == "IHDR") {
      header.width = big_endian(data, 0, 4);
      header.height = big_endian(data, 4, 4);
    }
    if (type == "eXIf") header.orientation = exif_orientation(data);
    if (type == "IDAT" && libdeflate_crc32(0, type.data(), length + 4) != big_endian(bytes, at + 8 + length, 4)) {
      fail("the file is damaged: a PNG checksum is wrong");
    }
    header.complete = type == "IEND";
    at += length + 12;
  }
  return header;
}

ImageHeader inspect_webp(std::string_view bytes) {
  ImageHeader header{ImageFormat::kWebp};
  const std::string_view kind = slice(bytes, 12, 4);
  if (kind == "VP8X") {
    header.width = little_endian(bytes, 24, 3) + 1;
    header.height = little_endian(bytes, 27, 3) + 1;
  } else if (kind == "VP8L") {
    header.width = (little_endian(bytes, 21, 4) & 0x3fff) + 1;
    header.height = (little_endian(bytes, 21, 4) >> 14 & 0x3fff) + 1;
  } else {
    header.width = little_endian(bytes, 26, 2) & 0x3fff;
    header.height = little_endian(bytes, 28, 2) & 0x3fff;
  }
  header.complete = size_t{8} + little_endian(bytes, 4, 4) <= bytes.size();
  for (size_t at = 12; at + 8 <= bytes.size();) {
    const size_t length = little_endian(bytes, at + 4, 4);
    if (bytes.substr(at, 4) == "EXIF") header.orientation = exif_orientation(slice(bytes, at + 8, length));
    at += 8 + length + length % 2;
  }
  return header;
}

ImageHeader inspect_bmp(std::string_view bytes) {
  ImageHeader header{ImageFormat::kBmp};
  const size_t field = little_endian(bytes, 14, 4) == 12 ? 2 : 4;  // OS/2's header has short sizes.
  header.width = little_endian(bytes, 18, field);
  header.height = std::abs(int64_t{static_cast<int32_t>(little_endian(bytes, 18 + field, field))});
  const int64_t row_bytes = (header.width * little_endian(bytes, 20 + 2 * field, 2) + 31) / 32 * 4;
  const int64_t stored = static_cast<int64_t>(bytes.size()) - little_endian(bytes, 10, 4);
  const uint32_t compression = field == 4 ? little_endian(bytes, 30, 4) : 0;
  if (compression == 1 || compression == 2) fail("a run-length encoded BMP is not read: save it as PNG");
  header.complete = row_bytes > 0 && stored / row_bytes >= header.height;
  return header;
}

std::string_view unread_format(std::string_view bytes) {
  if (bytes.starts_with("II*\0"sv) || bytes.starts_with("MM\0*"sv) || bytes.starts_with("II+\0"sv)) return "TIFF";
  if (bytes.starts_with("GIF8")) return "GIF";
  if (slice(bytes, 4, 4) != "ftyp") return "";
  const std::string_view brands = slice(bytes, 0, big_endian(bytes, 0, 4));
  const auto has = [&](std::string_view brand) { return brands.find(brand) != std::string_view::npos; };
  if (has("avif") || has("avis")) return "AVIF";
  return has("heic") || has("heix") || has("mif1") || has("msf1") ? "HEIC" : "";
}

}  // namespace

ImageHeader inspect_image(std::string_view bytes) {
  if (bytes.empty()) fail("the file is empty");
  if (bytes.starts_with("\xff\xd8")) return inspect_jpeg(bytes);
  if (bytes.starts_with("\x89PNG\r\n\x1a\n")) return inspect_png(bytes);
  if (bytes.starts_with("RIFF") && slice(bytes, 8, 4) == "WEBP") return inspect_webp(bytes);
  if (bytes.starts_with("BM") && little_endian(bytes, 14, 4) < 256) return inspect_bmp(bytes);
  if (const std::string_view format = unread_format(bytes); !format.empty()) {
    fail("{} is not read: convert it to JPEG or PNG, for example with ImageMagick's `convert FILE photo.png`", format);
  }
  if (bytes.starts_with("version https://git-lfs"))
    fail("this is a Git LFS pointer: fetch the image with `git lfs pull`");
  fail("not a JPEG, PNG, WebP or BMP image");
}

}  // namespace fovea
