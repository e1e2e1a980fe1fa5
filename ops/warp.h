#pragma once

#include "fovea/tensor/primitive.h"

namespace fovea {

// The same as grid_sample(images, affine_grid(matrices, H, W)), but with no grid in memory. `matrices` is [N, 2, 3].
Tensor affine_warp(const Tensor& images, const Tensor& matrices);

struct AffineWarp final : NamedPrimitive {
  AffineWarp() : NamedPrimitive("affine_warp") {}
  Specs infer(const Specs& inputs) const override;
  Tensors definition(const Tensors& inputs) const override;
};

}  // namespace fovea
