#pragma once

#include "fovea/tensor/primitive.h"

namespace fovea {

// Output pixel (u, v) is image n sampled bilinearly at matrices[n] * (u, v, 1), with zeros outside. Both coordinates
// run from -1 to 1 between the image's edges, as in PyTorch's affine_grid and grid_sample with align_corners=False.
// `matrices` is [N, 2, 3], in the accumulation type of `images`, and has no gradient.
Tensor affine_warp(const Tensor& images, const Tensor& matrices);

// Transposed, it spreads each pixel over the four that it would have been sampled from.
struct AffineWarp final : Primitive {
  explicit AffineWarp(bool is_transposed) : transposed(is_transposed) {}
  std::string name() const override { return transposed ? "affine_warp_transposed" : "affine_warp"; }
  std::optional<std::string> attributes() const override { return ""; }
  Specs infer(const Specs& inputs) const override;
  Tensors gradient(const Backward& backward) const override;

  bool transposed;
};

}  // namespace fovea
