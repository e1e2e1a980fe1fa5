#include "fovea/metrics/report/feature_picture.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "fovea/base/error.h"

namespace fovea {
namespace {

// From dark blue through red to pale yellow, ever lighter, so that it also reads in grey.
Colour heat(double share) {
  constexpr std::array<Colour, 5> kStops = {
      {{5, 5, 30}, {85, 20, 115}, {190, 55, 85}, {248, 145, 15}, {252, 252, 170}}};
  const double position = share * (kStops.size() - 1);
  const size_t below = std::min(static_cast<size_t>(position), kStops.size() - 2);
  Colour colour;
  for (int c = 0; c < 3; ++c)
    colour[c] = std::lround(std::lerp(kStops[below][c], kStops[below + 1][c], position - below));
  return colour;
}

void check_shape(std::span<const float> features, int height, int width, int channels) {
  if (height < 1 || width < 1 || channels < 1 || features.size() != static_cast<size_t>(height) * width * channels) {
    fail("{} values are no feature map of [{}, {}, {}]", features.size(), height, width, channels);
  }
}

// Each value becomes a square, so that the map's own resolution shows. One that is not finite is green.
void paint(const std::vector<double>& plane, int width, int zoom, Image& picture, int left, int top) {
  double low = std::numeric_limits<double>::infinity(), high = -low;
  for (const double value : plane) {
    if (!std::isfinite(value)) continue;
    low = std::min(low, value);
    high = std::max(high, value);
  }
  for (int i = 0; i < static_cast<int>(plane.size()); ++i) {
    const Colour colour =
        std::isfinite(plane[i]) ? heat(high > low ? (plane[i] - low) / (high - low) : 0) : Colour{0, 255, 0};
    for (int k = 0; k < zoom * zoom; ++k) {
      std::ranges::copy(colour, picture.at(left + i % width * zoom + k % zoom, top + i / width * zoom + k / zoom));
    }
  }
}

}  // namespace

Image feature_picture(std::span<const float> features, int height, int width, int channels, int side) {
  check_shape(features, height, width, channels);
  std::vector<float> means(features.size() / channels);
  for (size_t i = 0; i < features.size(); ++i) means[i / channels] += features[i] / channels;
  return channel_grid(means, height, width, 1, 1, side);
}

Image channel_grid(std::span<const float> features, int height, int width, int channels, int limit, int side) {
  constexpr int kGap = 2;
  check_shape(features, height, width, channels);
  const int zoom = std::max(1, side / std::max(height, width)), count = std::clamp(limit, 1, channels);
  const int columns = static_cast<int>(std::ceil(std::sqrt(count))), rows = (count + columns - 1) / columns;
  const int across = width * zoom + kGap, down = height * zoom + kGap;
  Image grid(columns * across - kGap, rows * down - kGap, 3, 255);
  std::vector<double> plane(features.size() / channels);
  for (int c = 0; c < count; ++c) {
    for (size_t i = 0; i < plane.size(); ++i) plane[i] = features[i * channels + c];
    paint(plane, width, zoom, grid, c % columns * across, c / columns * down);
  }
  return grid;
}

}  // namespace fovea
