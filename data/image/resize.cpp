// One pass along each axis, with 22-bit weights and a rounding to 8 bits in between. These and the order of the passes
// are Pillow 13's choices, and keeping them gives networks the very bytes that they get in PyTorch.

#include <algorithm>
#include <cmath>

#include "fovea/base/error.h"
#include "fovea/data/image/image.h"

namespace fovea {
namespace {

constexpr int kWeightBits = 22;
constexpr int32_t kHalf = 1 << (kWeightBits - 1);

uint8_t to_level(int32_t sum) { return std::min(sum >> kWeightBits, 255); }

// For each output position, the weights of `taps` inputs from `first` on. All have as many, padded with zeros.
struct Filter {
  Filter(int from, int to) : first(to) {
    const double scale = static_cast<double>(from) / to, radius = std::max(scale, 1.0);
    taps = std::min(from, static_cast<int>(std::ceil(2 * radius)));
    weights.resize(static_cast<size_t>(to) * taps);
    for (int i = 0; i < to; ++i) {
      const double centre = (i + 0.5) * scale;
      const auto triangle = [&](int x) { return std::max(0.0, 1 - std::abs((x - centre + 0.5) / radius)); };
      first[i] = std::clamp(static_cast<int>(std::lround(centre - radius)), 0, from - taps);
      double total = 0;
      for (int k = 0; k < taps; ++k) total += triangle(first[i] + k);
      for (int k = 0; k < taps; ++k) {
        weights[i * taps + k] = static_cast<int32_t>(std::lround(triangle(first[i] + k) / total * (1 << kWeightBits)));
      }
    }
  }

  int taps;
  std::vector<int> first;
  std::vector<int32_t> weights;
};

template <int kChannels>
Image resize_rows(const Image& image, int width) {
  const Filter filter(image.width, width);
  const int taps = filter.taps;
  Image resized(width, image.height, kChannels);
  uint8_t* out = resized.pixels.data();
  for (int y = 0; y < image.height; ++y) {
    const uint8_t* row = image.at(0, y);
    const int32_t* weight = filter.weights.data();
    for (const int first : filter.first) {
      const uint8_t* in = row + first * kChannels;
      std::array<int32_t, kChannels> sums{};
      for (int k = 0; k < taps; ++k, ++weight, in += kChannels) {
#pragma GCC unroll 4
        for (int c = 0; c < kChannels; ++c) sums[c] += in[c] * *weight;
      }
#pragma GCC unroll 4
      for (int c = 0; c < kChannels; ++c) *out++ = to_level(sums[c] + kHalf);
    }
  }
  return resized;
}

Image resize_columns(const Image& image, int height) {
  const Filter filter(image.height, height);
  Image resized(image.width, height, image.channels);
  const int length = image.width * image.channels;
  std::vector<int32_t> row(length);
  int32_t* sums = row.data();
  for (int y = 0; y < height; ++y) {
    std::fill(row.begin(), row.end(), kHalf);
    for (int k = 0; k < filter.taps; ++k) {
      const uint8_t* in = image.at(0, filter.first[y] + k);
      const int32_t weight = filter.weights[y * filter.taps + k];
#pragma omp simd
      for (int i = 0; i < length; ++i) sums[i] += in[i] * weight;
    }
    uint8_t* out = resized.at(0, y);
#pragma omp simd
    for (int i = 0; i < length; ++i) out[i] = to_level(sums[i]);
  }
  return resized;
}

}  // namespace

Image resize(const Image& image, int width, int height) {
  if (image.empty() || image.channels > 4 || width < 1 || height < 1) {
    fail("cannot resize an image of {} x {} with {} channels to {} x {}", image.width, image.height, image.channels,
         width, height);
  }
  if (width == image.width) return height == image.height ? image : resize_columns(image, height);
  constexpr std::array kByChannels = {resize_rows<1>, resize_rows<2>, resize_rows<3>, resize_rows<4>};
  const auto rows = kByChannels[image.channels - 1];
  if (height == image.height) return rows(image, width);
  const bool columns_first = image.height - height > 2 * std::max(0, image.width - width);
  return columns_first ? rows(resize_columns(image, height), width) : resize_columns(rows(image, width), height);
}

}  // namespace fovea
