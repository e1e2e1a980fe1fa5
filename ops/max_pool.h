#pragma once

#include "fovea/tensor/primitive.h"

namespace fovea {

struct PoolOptions {
  int kernel = 2;
  int stride = 0;  // 0 for the kernel's size
  int padding = 0;

  // Checks the options, whose stride is filled in by now, and gives the number of windows along one axis of `image`.
  int64_t windows_along(std::string_view op, const Shape& image, int axis) const;
};
std::string to_string(PoolOptions options);

// Padding never wins. The gradient goes to the first maximum of each window, row by row.
Tensor max_pool2d(const Tensor& x, PoolOptions options = {});

struct MaxPool final : NamedPrimitive {
  explicit MaxPool(PoolOptions window) : NamedPrimitive("max_pool2d", to_string(window)), options(window) {}
  Specs infer(const Specs& inputs) const override;
  Tensors gradient(const Backward& backward) const override;

  PoolOptions options;
};

// Operands: (the pooled input, the output's gradient).
struct MaxPoolGrad final : NamedPrimitive {
  explicit MaxPoolGrad(PoolOptions window) : NamedPrimitive("max_pool2d_grad", to_string(window)), options(window) {}
  Specs infer(const Specs& inputs) const override { return {inputs[0]}; }

  PoolOptions options;
};

}  // namespace fovea
