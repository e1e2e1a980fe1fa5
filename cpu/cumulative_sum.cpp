// Running totals are kept in float64, so that a long sum does not lose its small terms.

#include <algorithm>

#include "fovea/cpu/kernels.h"
#include "fovea/cpu/parallel.h"
#include "fovea/ops/checks.h"

namespace fovea::cpu {

CpuKernel kernel(const CumulativeSum& cumulative, const Specs& inputs) {
  static constexpr int64_t kColumnsAtOnce = 64;
  const Shape sizes = around_axis(inputs[0].shape, cumulative.axis);
  const int64_t batch = sizes[0], rows = sizes[1], columns = sizes[2], strips = ceil_div(columns, kColumnsAtOnce);
  return visit_dtype(inputs[0].dtype, [&]<typename T>(T) -> CpuKernel {
    return [=](const KernelArgs& args) {
      parallel_ranges(batch * strips, rows * std::min(columns, kColumnsAtOnce), [&](Range range) {
        for (int64_t strip = range.begin; strip < range.end; ++strip) {
          const int64_t first = strip % strips * kColumnsAtOnce, width = std::min(columns - first, kColumnsAtOnce);
          const T* from = args.in<T>(0) + strip / strips * rows * columns + first;
          T* to = args.out<T>() + strip / strips * rows * columns + first;
          double totals[kColumnsAtOnce]{};
          for (int64_t row = 0; row < rows; ++row, from += columns, to += columns) {
            for (int64_t c = 0; c < width; ++c) to[c] = static_cast<T>(totals[c] += from[c]);
          }
        }
      });
    };
  });
}

}  // namespace fovea::cpu
