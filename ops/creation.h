#pragma once

#include "fovea/tensor/primitive.h"

namespace fovea {

Tensor full(const TensorSpec& spec, double value);
Tensor zeros(const Shape& shape, DType dtype = DType::float32);
Tensor ones(const Shape& shape, DType dtype = DType::float32);
Tensor zeros_like(const Tensor& like);
Tensor ones_like(const Tensor& like);
// The int32 numbers from `start`, or 0, up to but not including `stop`.
Tensor arange(int64_t stop, Device device = default_device());
Tensor arange(int64_t start, int64_t stop, int64_t step = 1, Device device = default_device());
// A rank-0 tensor with the type and device of `like`. In bfloat16 arithmetic it keeps the precision of a float32.
Tensor scalar_like(const Tensor& like, double value);

// One value everywhere. Fusion turns it into an immediate, so it takes no memory.
struct Constant final : Primitive {
  Constant(const TensorSpec& output, double fill) : spec(output), value(fill) {}
  std::string name() const override { return "constant"; }
  std::optional<std::string> attributes() const override;
  Specs infer(const Specs& inputs) const override;

  TensorSpec spec;
  double value;
};

}  // namespace fovea
