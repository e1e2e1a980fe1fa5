#include "fovea/ops/warp.h"

#include "fovea/ops/checks.h"

namespace fovea {

Specs AffineWarp::infer(const Specs& inputs) const {
  const TensorSpec& images = inputs[0];
  require_image(name(), images);
  require_spec(name(), "`matrices`", inputs[1], per_channel(images).with(Shape{images.shape[0], 2, 3}));
  return {images};
}

Tensors AffineWarp::gradient(const Backward& backward) const {
  if (backward.wanted[1]) fail("affine_warp: the matrices have no gradient");
  return {apply<AffineWarp>({backward.grad(), backward.inputs[1]}, !transposed), {}};
}

Tensor affine_warp(const Tensor& images, const Tensor& matrices) {
  return apply<AffineWarp>({images, matrices}, false);
}

}  // namespace fovea
