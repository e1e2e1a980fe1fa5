#include "fovea/data/image/saliency.h"

#include <algorithm>
#include <cmath>

#include "fovea/base/error.h"

namespace fovea {
namespace {

uint8_t level_of(float logit) {
  constexpr float kSaturated = 6.25F;  // Beyond it the sigmoid rounds to 0 or 255, as it does for most pixels.
  if (std::abs(logit) > kSaturated) return logit > 0 ? 255 : 0;
  return static_cast<int>(510 / (1 + std::exp(-logit)) + 1) / 2;
}

std::vector<ResizedLogits::Between> sources(const ResizedLogits::Axis& axis, int size) {
  std::vector<ResizedLogits::Between> all(axis.count);
  for (int i = 0; i < axis.count; ++i) {
    const double at = std::max(0.0, axis.start + (i + 0.5) * axis.length / axis.count - 0.5);
    const int low = static_cast<int>(at);
    all[i] = {low, std::min(low + 1, size - 1), static_cast<float>(at - low)};
  }
  return all;
}

}  // namespace

ResizedLogits::ResizedLogits(std::span<const float> logits, int size, const Axis& across, const Axis& down)
    : columns(sources(across, size)), rows(sources(down, size)), logits_(logits), size_(size) {
  if (size < 1 || logits.size() != static_cast<size_t>(size) * size) {
    fail("{} logits are no map of {} x {}", logits.size(), size, size);
  }
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
    fail("the network's output is not finite: its weights are damaged, or its training diverged");
  }
}

std::vector<float> ResizedLogits::row(int y) const {
  const float *above = &logits_[rows[y].low * size_], *below = &logits_[rows[y].high * size_];
  const float weight = rows[y].weight;
  std::vector<float> line(size_), resized(columns.size());
  float *between = line.data(), *out = resized.data();
#pragma omp simd
  for (int x = 0; x < size_; ++x) between[x] = (1 - weight) * above[x] + weight * below[x];
  for (const Between& at : columns) *out++ = (1 - at.weight) * between[at.low] + at.weight * between[at.high];
  return resized;
}

LogitRange range_nearby(const std::vector<float>& logits, int size, int reach) {
  LogitRange range{logits, logits};
  for (const int step : {1, size}) {  // Along the rows, then along the columns.
    const LogitRange before = range;
    for (int i = 0; i < size * size; ++i) {
      const int at = step == 1 ? i % size : i / size, last = i + std::min(reach, size - 1 - at) * step;
      for (int other = i - std::min(reach, at) * step; other <= last; other += step) {
        range.least[i] = std::min(range.least[i], before.least[other]);
        range.most[i] = std::max(range.most[i], before.most[other]);
      }
    }
  }
  return range;
}

Image saliency_map(std::span<const float> logits, int size, int width, int height) {
  const ResizedLogits resized(logits, size, width, height);
  Image map(width, height, 1);
  uint8_t* out = map.pixels.data();
  for (int y = 0; y < height; ++y) {
    for (const float logit : resized.row(y)) *out++ = level_of(logit);
  }
  return map;
}

}  // namespace fovea
