// One output row at a time: its source rows are blended into a row that stays in the cache, and that along its length.

#include "fovea/cpu/kernels.h"

namespace fovea::cpu {
namespace {

template <typename T>
struct Blend {
  std::vector<int32_t> first;
  std::vector<int64_t> offset;
  std::vector<Wide<T>> weight;

  Blend(const AxisWeights& matrix, int64_t stride)
      : first(matrix.first), weight(matrix.weight.begin(), matrix.weight.end()) {
    for (const int32_t source : matrix.source) offset.push_back(source * stride);
  }

  template <typename From, typename To>
  FOVEA_INLINE void operator()(int64_t output, const From* from, To* to, int64_t size) const {
    const int64_t terms = first[output + 1] - first[output];
    const int64_t* offsets = offset.data() + first[output];
    const Wide<T>* weights = weight.data() + first[output];
    if (size == 1) {
      Wide<T> total = 0;
      for (int64_t j = 0; j < terms; ++j) total += weights[j] * from[offsets[j]];
      *to = static_cast<To>(total);
      return;
    }
    for_vectors<T>(size, [&](int64_t i, auto count) {
      Vector<T> total{};
      for (int64_t j = 0; j < terms; ++j) total += weights[j] * load(from + offsets[j] + i, count);
      store(to + i, total, count);
    });
  }
};

}  // namespace

CpuKernel kernel(const Resample& resample, const Specs& inputs) {
  const Shape& shape = inputs[0].shape;
  const int64_t batch = shape[0], in_height = shape[1], channels = shape[3], row_size = shape[2] * channels;
  const int64_t height = resample.height, width = resample.width;
  return visit_floating(inputs[0].dtype, [&]<typename T>(T) -> CpuKernel {
    const Blend<T> down(resample.weights(shape, 1), row_size), across(resample.weights(shape, 2), channels);
    return [=](const KernelArgs& args) {
      const int64_t work_per_row = std::max(width * std::max<int64_t>(channels, 8), row_size * in_height / height);
      parallel_ranges(batch * height, work_per_row, [&](Range rows) {
        Scratch scratch;
        auto* blended = scratch.take<Wide<T>>(row_size);
        for (int64_t row = rows.begin; row < rows.end; ++row) {
          down(row % height, args.in<T>(0) + row / height * in_height * row_size, blended, row_size);
          T* to = args.out<T>() + row * width * channels;
          for (int64_t x = 0; x < width; ++x) across(x, blended, to + x * channels, channels);
        }
      });
    };
  });
}

}  // namespace fovea::cpu
