#pragma once

#include <span>

#include "fovea/data/image/image.h"

namespace fovea {

// A network's [size, size] logits as an 8-bit map of width x height: resized bilinearly with half-pixel centres, then
// the sigmoid, rounded. It is never stretched, so a photo with nothing salient gives a dark map.
Image saliency_map(std::span<const float> logits, int size, int width, int height);

// Resizes [size, size] logits bilinearly, a row at a time. Fails on a logit that is not finite.
class ResizedLogits {
 public:
  // `count` values are spread evenly over the logits from `start` to `start + length`.
  struct Axis {
    int count;
    double start;
    double length;
  };

  ResizedLogits(std::span<const float> logits, int size, const Axis& across, const Axis& down);
  // All of the logits, at width x height.
  ResizedLogits(std::span<const float> logits, int size, int width, int height)
      : ResizedLogits(logits, size, {width, 0, 1.0 * size}, {height, 0, 1.0 * size}) {}

  std::vector<float> row(int y) const;

  // Where each column and each row of the result lies between two of the logits'.
  struct Between {
    int low;
    int high;
    float weight;  // Of `high`.
  };
  const std::vector<Between> columns, rows;

 private:
  std::span<const float> logits_;
  int size_;
};

// For each of [size, size] logits, the least and the greatest within `reach` rows and columns of it.
struct LogitRange {
  std::vector<float> least, most;
};
LogitRange range_nearby(const std::vector<float>& logits, int size, int reach);

}  // namespace fovea
