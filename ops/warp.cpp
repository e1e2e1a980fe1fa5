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

Tensors AffineWarp::definition(const Tensors& inputs) const {
  return {grid_sample(inputs[0], affine_grid(inputs[1], inputs[0].size(1), inputs[0].size(2)))};
}

Tensor affine_warp(const Tensor& images, const Tensor& matrices) {
  return apply<AffineWarp>({images, matrices.dtype() == DType::bfloat16 ? widen(matrices) : matrices});
}

}  // namespace fovea
