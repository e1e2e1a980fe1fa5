#pragma once

#include "fovea/tensor/primitive.h"

namespace fovea {

// The same as grid_sample(images, affine_grid(matrices, H, W)), but with no grid in memory. `matrices` is [N, 2, 3].
Tensor affine_warp(const Tensor& images, const Tensor& matrices);

// Transposed, it spreads each pixel over the four that it would have been sampled from.
struct AffineWarp final : Primitive {
  explicit AffineWarp(bool is_transposed) : transposed(is_transposed) {}
  std::string name() const override { return transposed ? "affine_warp_transposed" : "affine_warp"; }
  std::optional<std::string> attributes() const override { return ""; }
  Specs infer(const Specs& inputs) const override;
  Tensors gradient(const Backward& backward) const override;
  Tensors definition(const Tensors& inputs) const override;

  bool transposed;
};

}  // namespace fovea
