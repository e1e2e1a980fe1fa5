// PBM, PGM and PPM, as text (P1 to P3) and as bytes (P4 to P6). stb_image is no help here: it ignores the file's
// largest value, swaps the bytes of 16-bit samples and overlooks truncation.

#include <charconv>

#include "fovea/data/image/codecs/codecs.h"

namespace fovea::codecs {

// Takes the next number off the text, after any spaces and comments.
static uint32_t take_number(std::string_view& text, size_t most_digits = 10) {
  while ((text = slice(text, text.find_first_not_of(" \t\r\n"))).starts_with('#')) {
    text = slice(text, text.find_first_of("\r\n"));
  }
  if (text.empty()) fail_truncated();
  uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + std::min(text.size(), most_digits), number);
  if (error != std::errc()) fail("the PNM file is damaged");
  text.remove_prefix(end - text.data());
  return number;
}

Decoded decode_pnm(std::string_view bytes, Wanted wanted) {
  const char kind = bytes[1];
  const bool is_text = kind <= '3', is_bitmap = kind == '1' || kind == '4';
  const int channels = kind == '3' || kind == '6' ? 3 : 1;
  bytes.remove_prefix(2);
  const size_t width = take_number(bytes), height = take_number(bytes);
  check_size(width, height);
  const uint32_t largest = is_bitmap ? 1 : take_number(bytes);
  if (largest < 1 || largest > 0xffff) fail("the PNM file is damaged");
  const size_t sample_bytes = largest > 255 && !is_text ? 2 : 1;
  const size_t row_bytes = kind == '4' ? (width + 7) / 8 : width * channels * sample_bytes;
  if (bytes.size() < 1 + row_bytes * height) fail_truncated();
  if (wanted == Wanted::kOrientation) return {};
  bytes.remove_prefix(1);

  const auto sample = [&](size_t i) {
    if (is_text) return take_number(bytes, is_bitmap ? 1 : 10);
    if (!is_bitmap) return big_endian(bytes, i * sample_bytes, sample_bytes);
    return big_endian(bytes, i / width * row_bytes + i % width / 8, 1) >> (7 - i % width % 8) & 1;
  };
  std::vector<uint16_t> samples(width * height * channels);
  for (size_t i = 0; i < samples.size(); ++i) {
    const uint32_t value = std::min(sample(i), largest);
    samples[i] = (is_bitmap ? 1 - value : value) * 0xffff / largest;  // In a bitmap, 1 is black.
  }
  return {from_16_bits(samples, static_cast<int>(width), channels, wanted)};
}

}  // namespace fovea::codecs
