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

// Padding never wins. The gradient goes to the first maximum of each window, row by row.
Tensor max_pool2d(const Tensor& x, PoolOptions options = {});

struct MaxPool final : Primitive {
  explicit MaxPool(PoolOptions settings) : options(settings) {}
  std::string name() const override { return "max_pool2d"; }
  std::optional<std::string> attributes() const override;
  Specs infer(const Specs& inputs) const override;
  Tensors gradient(const Backward& backward) const override;

  PoolOptions options;
};

// Operands: (the pooled input, the output's gradient).
struct MaxPoolGrad final : Primitive {
  explicit MaxPoolGrad(PoolOptions settings) : options(settings) {}
  std::string name() const override { return "max_pool2d_grad"; }
  std::optional<std::string> attributes() const override { return MaxPool(options).attributes(); }
  Specs infer(const Specs& inputs) const override { return {inputs[0]}; }

  PoolOptions options;
};

}  // namespace fovea
