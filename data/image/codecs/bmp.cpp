// BMP through stb_image. It reads neither run lengths nor a gap before the pixels, so such files are rewritten for it.

#include <cstdlib>

#include "fovea/data/image/codecs/codecs.h"

namespace fovea::codecs {
namespace {

// The places of the headers' fields.
constexpr size_t kPixelOffset = 10, kHeaderSize = 14, kWidth = 18, kCompression = 30, kPixelsPerMetre = 38;
enum Compression { kNone, kRunLengths8, kRunLengths4, kBitFields };

// Gives padded rows with a byte for each index. Pixels that the runs skip have index 0.
std::string expand_runs(std::string_view runs, size_t width, size_t height, bool four_bits) {
  constexpr uint32_t kEndOfRow = 0, kEndOfPicture = 1, kJump = 2;
  const size_t stride = (width + 3) / 4 * 4;
  std::string rows(stride * height, '\0');
  size_t at = 0, x = 0, y = 0;
  const auto next = [&] {
    if (at >= runs.size()) fail_truncated();
    return big_endian(runs, at++, 1);
  };
  const auto put = [&](uint32_t byte, uint32_t i) {
    if (x < width) rows[y * stride + x++] = static_cast<char>(four_bits ? byte >> (i % 2 == 0 ? 4 : 0) & 15 : byte);
  };
  while (y < height) {
    const uint32_t repeats = next(), code = next();
    if (repeats > 0) {
      for (uint32_t i = 0; i < repeats; ++i) put(code, i);
    } else if (code == kEndOfRow || code == kEndOfPicture) {
      x = 0;
      y = code == kEndOfRow ? y + 1 : height;
    } else if (code == kJump) {
      x += next();
      y += next();
    } else {  // `code` pixels follow as they are, padded to an even number of bytes.
      for (uint32_t i = 0, byte = 0; i < code; ++i) put(byte = four_bits && i % 2 == 1 ? byte : next(), i);
      at += at % 2;
    }
  }
  return rows;
}

}  // namespace

Decoded decode_bmp(std::string_view bytes, Wanted wanted) {
  const size_t offset = little_endian(bytes, kPixelOffset, 4), header_size = little_endian(bytes, kHeaderSize, 4);
  if (offset == 0 || offset >= bytes.size()) fail_truncated();
  const bool is_os2 = header_size == 12;  // That header has short sizes, and ends after the depth.
  const size_t field = is_os2 ? 2 : 4, depth_at = kWidth + 2 * field + 2;
  const int64_t width = little_endian(bytes, kWidth, field), depth = little_endian(bytes, depth_at, 2);
  const int64_t height = std::abs(int64_t{static_cast<int32_t>(little_endian(bytes, kWidth + field, field))});
  const uint32_t compression = is_os2 ? 0 : little_endian(bytes, kCompression, 4);
  check_size(width, height);

  std::string plain(bytes.substr(0, offset));
  if ((compression == kRunLengths8 || compression == kRunLengths4) && offset > kCompression + 4) {
    plain[depth_at] = 8;
    plain[kCompression] = kNone;
    plain += expand_runs(bytes.substr(offset), width, height, compression == kRunLengths4);
  } else {
    if (bytes.size() - offset < (width * depth + 31) / 32 * 4 * height) fail_truncated();
    if (depth > 8) {
      plain.resize(kHeaderSize + header_size + (header_size == 40 && compression == kBitFields ? 12 : 0));
      plain.replace(kPixelOffset, 4, little_endian_bytes(plain.size()));
    }
    plain += bytes.substr(offset);
  }
  Decoded decoded{decode_with_stb(plain, wanted)};
  const auto per_centimetre = [&](size_t at) { return is_os2 ? 0 : little_endian(bytes, at, 4) / 100.0; };
  set_resolution(decoded.tags, per_centimetre(kPixelsPerMetre), per_centimetre(kPixelsPerMetre + 4), true);
  return decoded;
}

}  // namespace fovea::codecs
