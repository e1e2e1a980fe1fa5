#pragma once

#include "fovea/tensor/primitive.h"

namespace fovea {

// With half-pixel centres and no antialiasing, as PyTorch's interpolate with align_corners=False.
Tensor resize_bilinear(const Tensor& x, int64_t height, int64_t width);
Tensor adaptive_avg_pool2d(const Tensor& x, int64_t height, int64_t width);
// Over windows that do not overlap; the image's sides must be multiples of `kernel`.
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
  enum class Filter { bilinear, average };

  Resample(Filter kind, int64_t out_height, int64_t out_width, bool is_transposed)
      : filter(kind), height(out_height), width(out_width), transposed(is_transposed) {}
  std::string name() const override;
  std::optional<std::string> attributes() const override { return to_string(Shape{height, width}); }
  Specs infer(const Specs& inputs) const override;
  Tensors gradient(const Backward& backward) const override;

  AxisWeights weights(int64_t input_size, int64_t output_size) const;

  Filter filter;
  int64_t height, width;
  bool transposed;
};

}  // namespace fovea
