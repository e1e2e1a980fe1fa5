#include "fovea/ops/warp.h"

#include "fovea/ops/checks.h"
#include "fovea/ops/grid_sample.h"
#include "fovea/ops/pointwise.h"

namespace fovea {

Specs AffineWarp::infer(const Specs& inputs) const {
  const TensorSpec& images = inputs[0];
  require_image(name(), images);
  require_spec(name(), "`matrices`", inputs[1], per_channel(images).with(Shape{images.shape[0], 2, 3}));
  return {images};
}

Tensors AffineWarp::gradient(const Backward& backward) const {
  if (backward.wanted[1]) return {};  // The definition gives theirs.
  return {apply<AffineWarp>({backward.grad(), backward.inputs[1]}, !transposed), {}};
}

Tensors AffineWarp::definition(const Tensors& inputs) const {
  const Tensor& images = inputs[0];
  const Tensor grid = affine_grid(inputs[1], images.size(1), images.size(2));
  if (!transposed) return {grid_sample(images, grid)};
  return {cast(apply<GridSampleImageGrad>({images, grid}, images.size(1), images.size(2)), images.dtype())};
}

Tensor affine_warp(const Tensor& images, const Tensor& matrices) {
  return apply<AffineWarp>({images, matrices.dtype() == DType::bfloat16 ? widen(matrices) : matrices}, false);
}

}  // namespace fovea
