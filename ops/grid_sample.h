#pragma once

#include "fovea/tensor/primitive.h"

namespace fovea {

// Samples `image`, [N, H, W, C], bilinearly at the points of `grid`, [N, H', W', 2], which gives [N, H', W', C].
// A point is (x, y), and both run from -1 to 1 between the image's edges. Outside the image there are zeros. This is
// PyTorch's grid_sample with its defaults, which include align_corners=False.
Tensor grid_sample(const Tensor& image, const Tensor& grid);

// The grid whose point for pixel (x, y) is matrices[n] * (x, y, 1), from `matrices` of [N, 2, 3].
Tensor affine_grid(const Tensor& matrices, int64_t height, int64_t width);

// The same as grid_sample(images, affine_grid(matrices, H, W)), but a GPU stores no grid. `matrices` is [N, 2, 3].
Tensor affine_warp(const Tensor& images, const Tensor& matrices);

// In these three primitives, the grid has the image's accumulation type.
struct GridSample final : NamedPrimitive {
  GridSample() : NamedPrimitive("grid_sample") {}
  Specs infer(const Specs& inputs) const override;
  Tensors gradient(const Backward& backward) const override;
  Tensors definition(const Tensors& inputs) const override;
};

// From (the output's gradient, grid) to the image's gradient, in the grid's type.
struct GridSampleImageGrad final : NamedPrimitive {
  GridSampleImageGrad(int64_t image_height, int64_t image_width)
      : NamedPrimitive("grid_sample_image_grad", to_string(Shape{image_height, image_width})),
        height(image_height),
        width(image_width) {}
  Specs infer(const Specs& inputs) const override;
  Tensors definition(const Tensors& inputs) const override;

  int64_t height, width;
};

// From (image, grid, the output's gradient) to the grid's gradient.
struct GridSampleGridGrad final : NamedPrimitive {
  GridSampleGridGrad() : NamedPrimitive("grid_sample_grid_grad") {}
  Specs infer(const Specs& inputs) const override { return {inputs[1]}; }
  Tensors definition(const Tensors& inputs) const override;
};

struct AffineWarp final : NamedPrimitive {
  AffineWarp() : NamedPrimitive("affine_warp") {}
  Specs infer(const Specs& inputs) const override;
  Tensors definition(const Tensors& inputs) const override;
};

}  // namespace fovea
