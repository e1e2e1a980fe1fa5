// Kernels that fill an array without arithmetic on tensors.

#include <algorithm>
#include <cstring>

#include "fovea/cpu/kernels.h"
#include "fovea/ops/random_bits.h"

namespace fovea::cpu {
namespace {

// A call to memcpy for each would cost more than the few bytes of one channel.
template <size_t kBytes>
void copy_runs(char* to, const char* from, Range rows, size_t run_bytes, size_t row_bytes) {
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    std::memcpy(to + row * row_bytes, from + row * run_bytes, kBytes ? kBytes : run_bytes);
  }
}

}  // namespace

CpuKernel kernel(const Concat& concat, const Specs& inputs) {
  const Shape& shape = inputs[0].shape;
  const int64_t rows = Shape(shape.begin(), shape.begin() + concat.axis).count();
  std::vector<size_t> runs;
  size_t row_bytes = 0;
  for (const TensorSpec& part : inputs) row_bytes += runs.emplace_back(part.bytes() / std::max<int64_t>(rows, 1));
  return [=](const KernelArgs& args) {
    parallel_ranges(rows, row_bytes / 4, [&](Range range) {
      char* to = args.out<char>();
      for (size_t part = 0; part < runs.size(); to += runs[part++]) {
        const auto copy = runs[part] == 2 ? copy_runs<2> : runs[part] == 4 ? copy_runs<4> : copy_runs<0>;
        copy(to, args.in<char>(part), range, runs[part], row_bytes);
      }
    });
  };
}

CpuKernel kernel(const RandomUniform& random, const Specs& inputs) {
  const int64_t total = random.shape.count(), per_key = total / std::max<int64_t>(inputs[0].shape[0], 1);
  return [=, draw = random.draw](const KernelArgs& args) {
    parallel_ranges(total, 1, [&](Range range) {
      for (int64_t row = range.begin / per_key; row * per_key < range.end; ++row) {
        const uint64_t key = random_bits(args.in<uint64_t>(0)[row], draw);
        float* to = args.out<float>() + row * per_key;
        const int64_t first = std::max<int64_t>(range.begin - row * per_key, 0),
                      end = std::min(range.end - row * per_key, per_key);
#pragma omp simd
        for (int64_t i = first; i < end; ++i) to[i] = random_uniform(key, i);
      }
    });
  };
}

}  // namespace fovea::cpu
