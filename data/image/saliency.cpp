#include "fovea/data/image/saliency.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "fovea/base/error.h"

namespace fovea {
namespace {

struct Between {
  int low;
  int high;
  float weight;  // Of `high`.
};

Between source_of(int position, int length, int size) {
  const double at = std::max(0.0, (position + 0.5) * size / length - 0.5);
  const int low = static_cast<int>(at);
  return {low, std::min(low + 1, size - 1), static_cast<float>(at - low)};
}

uint8_t level_of(float logit) {
  constexpr float kSaturated = 6.25F;  // Beyond it the sigmoid rounds to 0 or 255, as it does for most pixels.
  if (std::abs(logit) > kSaturated) return logit > 0 ? 255 : 0;
  return static_cast<int>(510 / (1 + std::exp(-logit)) + 1) / 2;
}

uint8_t blend(int front, int back, int alpha) { return (front * alpha + back * (255 - alpha) + 127) / 255; }

std::optional<uint8_t> parse_level(std::string_view digits, int base) {
  uint8_t level = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), level, base);
  if (error != std::errc() || end != digits.data() + digits.size()) return {};
  return level;
}

}  // namespace

Image saliency_map(std::span<const float> logits, int size, int width, int height) {
  if (size < 1 || logits.size() != static_cast<size_t>(size) * size) {
    fail("{} logits are no map of {} x {}", logits.size(), size, size);
  }
  if (!std::all_of(logits.begin(), logits.end(), [](float logit) { return std::isfinite(logit); })) {
    fail("the network's output is not finite: its weights are damaged, or its training diverged");
  }
  std::vector<Between> columns(width);
  for (int x = 0; x < width; ++x) columns[x] = source_of(x, width, size);
  std::vector<float> line(size);
  float* row = line.data();
  Image map(width, height, 1);
  uint8_t* out = map.pixels.data();
  for (int y = 0; y < height; ++y) {
    const Between rows = source_of(y, height, size);
    const float *above = &logits[rows.low * size], *below = &logits[rows.high * size];
#pragma omp simd
    for (int x = 0; x < size; ++x) row[x] = (1 - rows.weight) * above[x] + rows.weight * below[x];
    for (const Between& at : columns) *out++ = level_of((1 - at.weight) * row[at.low] + at.weight * row[at.high]);
  }
  return map;
}

Image cut_out(const Photo& photo, const Image& map, const std::optional<Colour>& background) {
  if (map.channels != 1 || photo.rgb.channels != 3 || !map.same_size(photo.rgb)) {
    fail("a cut-out needs an RGB photo and a grey map of the same size");
  }
  Image alpha = map;
  for (size_t i = 0; i < photo.alpha.pixels.size(); ++i)
    alpha.pixels[i] = blend(photo.alpha.pixels[i], 0, map.pixels[i]);
  // Colours stay as they are: scaling them by alpha is what leaves a dark fringe.
  if (!background) return join_channels(photo.rgb, alpha);
  Image laid = photo.rgb;
  uint8_t* pixel = laid.pixels.data();
  for (const uint8_t opacity : alpha.pixels) {
    for (const uint8_t behind : *background) {
      *pixel = blend(*pixel, behind, opacity);
      ++pixel;
    }
  }
  return laid;
}

Colour parse_colour(std::string_view text) {
  if (text == "white") return {255, 255, 255};
  if (text == "black") return {0, 0, 0};
  std::optional<uint8_t> red, green, blue;
  const size_t first = text.find(','), last = text.rfind(',');
  if (const std::string_view hex = text.substr(text.starts_with('#') ? 1 : 0); first == last && hex.size() == 6) {
    red = parse_level(hex.substr(0, 2), 16);
    green = parse_level(hex.substr(2, 2), 16);
    blue = parse_level(hex.substr(4, 2), 16);
  } else if (first != last) {
    red = parse_level(text.substr(0, first), 10);
    green = parse_level(text.substr(first + 1, last - first - 1), 10);
    blue = parse_level(text.substr(last + 1), 10);
  }
  if (!red || !green || !blue) fail("'{}' is no colour: write #rrggbb, r,g,b (0 to 255), white or black", text);
  return {*red, *green, *blue};
}

}  // namespace fovea
