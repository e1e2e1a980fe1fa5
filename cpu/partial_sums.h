#pragma once

#include "fovea/cpu/parallel.h"
#include "fovea/cpu/simd.h"

namespace fovea::cpu {

// Adds `parts` arrays of `size` values, which lie `stride` apart, always in the same order.
inline void sum_parts(const float* partials, int64_t parts, int64_t stride, int64_t size, float* totals) {
  parallel_ranges(ceil_div(size, kLanes), parts * kLanes, [&](Range vectors) {
    for (int64_t i = vectors.begin * kLanes; i < vectors.end * kLanes; i += kLanes) {
      Floats total{};
      for (int64_t part = 0; part < parts; ++part) total += load(partials + part * stride + i, size - i);
      store(totals + i, total, size - i);
    }
  });
}

}  // namespace fovea::cpu
