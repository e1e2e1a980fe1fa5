#pragma once

#include "fovea/tensor/primitive.h"

namespace fovea {

Tensor full(const TensorSpec& spec, double value);
inline Tensor zeros(const Shape& shape, DType dtype = DType::float32) { return full({shape, dtype}, 0); }
inline Tensor ones(const Shape& shape, DType dtype = DType::float32) { return full({shape, dtype}, 1); }
inline Tensor zeros_like(const Tensor& like) { return full(like.spec(), 0); }
inline Tensor ones_like(const Tensor& like) { return full(like.spec(), 1); }
// The int32 numbers from `start`, or 0, up to but not including `stop`.
Tensor arange(int64_t start, int64_t stop, int64_t step = 1, Device device = default_device());
inline Tensor arange(int64_t stop, Device device = default_device()) { return arange(0, stop, 1, device); }
// A rank-0 tensor with the type and device of `like`. In bfloat16 arithmetic it keeps the precision of a float32.
Tensor scalar_like(const Tensor& like, double value);

// One value everywhere. Fusion turns it into an immediate, so it takes no memory.
struct Constant final : NamedPrimitive {
  Constant(const TensorSpec& output, double fill)
      : NamedPrimitive("constant", fmt::format("{} {}", fill, output)), spec(output), value(fill) {}
  Specs infer(const Specs& /*inputs*/) const override { return {spec}; }

  TensorSpec spec;
  double value;
};

}  // namespace fovea
