#include "fovea/data/image/codecs/codecs.h"

#include <algorithm>

namespace fovea::codecs {

void check_size(int64_t width, int64_t height) {
  if (static_cast<double>(width) * static_cast<double>(height) > kMaxPixels) {
    fail("{} x {} pixels is over the limit of {} megapixels", width, height, kMaxPixels / 1'000'000);
  }
  if (width < 1 || height < 1) fail("the file holds no pixels");
}

void check_encodable(const Image& image, const char* format, int longest_side) {
  if (image.empty() || image.channels > 4 || image.area() > kMaxPixels) {
    fail("cannot encode an image of {} x {} with {} channels", image.width, image.height, image.channels);
  }
  if (std::max(image.width, image.height) > longest_side) {
    fail("a {} cannot be {} x {}: its sides are at most {} pixels", format, image.width, image.height, longest_side);
  }
}

void fail_truncated() { fail("the file is truncated"); }

void fail_without_library(const char* format, const char* package, const char* option) {
  fail("this build has no {}: use PNG or JPEG, or install {} and build with -D{}=ON", format, package, option);
}

Image from_16_bits(std::span<const uint16_t> samples, int width, int channels, Wanted wanted) {
  Image image(width, static_cast<int>(samples.size() / channels / width), channels);
  const auto is_alpha = [&](size_t i) { return image.has_alpha() && i % channels == channels - 1; };
  bool keep = wanted == Wanted::kLevels;
  for (size_t i = 0; keep && i < samples.size(); ++i) keep = samples[i] <= 255 || is_alpha(i);
  for (size_t i = 0; i < samples.size(); ++i) image.pixels[i] = keep && !is_alpha(i) ? samples[i] : samples[i] >> 8;
  return image;
}

void divide_by_alpha(Image& image) {
  for (size_t i = 0; i < image.pixels.size(); i += image.channels) {
    const int alpha = image.pixels[i + image.channels - 1];
    for (int c = 0; alpha > 0 && c < image.channels - 1; ++c) {
      image.pixels[i + c] = std::min(255, (image.pixels[i + c] * 255 + alpha / 2) / alpha);
    }
  }
}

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

std::string little_endian_bytes(uint32_t value) {
  std::string bytes;
  for (int shift = 0; shift < 32; shift += 8) bytes += static_cast<char>(value >> shift);
  return bytes;
}

std::string big_endian_bytes(uint32_t value) { return little_endian_bytes(__builtin_bswap32(value)); }

}  // namespace fovea::codecs
