#pragma once

#include "fovea/ops/max_pool.h"

namespace fovea {

// With half-pixel centres and no antialiasing, as PyTorch's interpolate with align_corners=False.
Tensor resize_bilinear(const Tensor& x, int64_t height, int64_t width);
// As PyTorch's interpolate with mode="nearest": output i is input floor(i * inputs / outputs).
Tensor resize_nearest(const Tensor& x, int64_t height, int64_t width);
Tensor adaptive_avg_pool2d(const Tensor& x, int64_t height, int64_t width);
// The padding counts as zeros in each mean, as it does by default in PyTorch.
Tensor avg_pool2d(const Tensor& x, PoolOptions options);
Tensor avg_pool2d(const Tensor& x, int kernel);

// A sparse matrix along one axis: output i is the sum, over j from first[i] up to first[i + 1], of weight[j] times
// input source[j].
struct AxisWeights {
  std::vector<int32_t> first;
  std::vector<int32_t> source;
  std::vector<double> weight;
};

// A linear map that treats rows and columns apart. Its transpose, which is its gradient, is one too, so a single
// gathering kernel serves resizing and average pooling in both directions.
struct Resample final : Primitive {
  enum class Filter { bilinear, nearest, adaptive_average, window_average };

  Resample(Filter kind, int64_t out_height, int64_t out_width) : filter(kind), height(out_height), width(out_width) {}
  std::string name() const override;
  std::optional<std::string> attributes() const override;
  Specs infer(const Specs& inputs) const override;
  Tensors gradient(const Backward& backward) const override;

  // The matrix for axis 1 or 2 of an input of this shape.
  AxisWeights weights(const Shape& input, int axis) const;
  // Whether an image of one value comes out with that value everywhere.
  bool keeps_constants() const { return !transposed && rows.padding == 0 && columns.padding == 0; }

  Filter filter;
  int64_t height, width;
  bool transposed = false;
  PoolOptions rows{1, 1, 0}, columns{1, 1, 0};  // the windows of `window_average`
};

}  // namespace fovea
