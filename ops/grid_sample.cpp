#include "fovea/ops/grid_sample.h"

#include "fovea/ops/checks.h"
#include "fovea/ops/ops.h"

namespace fovea {
namespace {

// Below, P is the number of points for each image. The axis of size 4 lists the pixels around a point.

// One coordinate of those pixels. All but `is_beyond` are [N, P, 4, 1].
struct Coordinate {
  Coordinate(const Tensor& grid, int component, int64_t size, const std::vector<float>& beyond)
      : is_beyond(Tensor::from(beyond, {4, 1}, grid.device())) {
    const Tensor point = slice(unsqueeze(flatten(grid, 1, 2), 2), 3, component, component + 1);
    const Tensor position = ((point + 1) * size - 1) / 2, fraction = position - floor(position);
    const Tensor unbounded = floor(position) + is_beyond;
    is_inside = (unbounded >= 0) * (unbounded < size);
    pixel = cast(where(is_inside, unbounded, 0), DType::int32);
    weight = where(is_beyond, fraction, 1 - fraction);
  }

  Tensor is_beyond, is_inside, pixel, weight;
};

struct Corners {
  Corners(const Tensor& grid, int64_t height, int64_t width)
      : x(grid, 0, width, {0, 1, 0, 1}), y(grid, 1, height, {0, 0, 1, 1}), is_inside(x.is_inside * y.is_inside) {
    // Corners outside the image count for nothing. They point at pixels all over it, since a GPU adds up in one thread
    // whatever goes to one pixel.
    const Tensor anywhere = remainder(arange(is_inside.size(1), grid.device()), height * width);
    indices = flatten(where(is_inside, y.pixel * width + x.pixel, reshape(anywhere, {anywhere.count(), 1, 1})), 1, 2);
  }

  // [N, P, 4, C]
  Tensor values_of(const Tensor& image) const {
    const Tensor values = apply<Gather>({flatten(image, 1, 2), indices});
    return where(is_inside, widen(reshape(values, is_inside.shape().with(3, image.size(3)))), 0);
  }

  Coordinate x, y;
  Tensor is_inside, indices;
};

// From [N, H', W', C] to [N, P, 1, C].
Tensor by_point(const Tensor& output_grad) { return widen(unsqueeze(flatten(output_grad, 1, 2), 2)); }

}  // namespace

Specs GridSample::infer(const Specs& inputs) const {
  const Shape &image = inputs[0].shape, &grid = inputs[1].shape;
  require_image(name(), inputs[0]);
  if (grid.rank() != 4 || grid[0] != image[0] || grid[3] != 2) {
    fail("grid_sample: for image {}, the grid must be [{}, H, W, 2], not {}{}", image, image[0], grid,
         layout_hint(grid, 2));
  }
  if (image[1] * image[2] == 0) fail("grid_sample: image {} has no pixels", image);
  return {inputs[0].with(grid.with(3, image[3]))};
}

Tensors GridSample::gradient(const Backward& backward) const {
  const Tensor &image = backward.inputs[0], &grid = backward.inputs[1];
  return {apply<GridSampleImageGrad>({backward.grad(), grid}, image.size(1), image.size(2)),
          apply<GridSampleGridGrad>({image, grid, backward.grad()})};
}

Tensors GridSample::definition(const Tensors& inputs) const {
  const Tensor &image = inputs[0], &grid = inputs[1];
  const Corners corners(grid, image.size(1), image.size(2));
  const Tensor blended = sum(corners.values_of(image) * (corners.x.weight * corners.y.weight), {2});
  return {reshape(cast(blended, image.dtype()), grid.shape().with(3, image.size(3)))};
}

Specs GridSampleImageGrad::infer(const Specs& inputs) const {
  return {inputs[1].with(inputs[0].shape.with(1, height).with(2, width))};
}

Tensors GridSampleImageGrad::definition(const Tensors& inputs) const {
  const Corners corners(inputs[1], height, width);
  const Tensor shares = where(corners.is_inside, by_point(inputs[0]) * (corners.x.weight * corners.y.weight), 0);
  const Tensor sums = apply<ScatterAdd>({flatten(shares, 1, 2), corners.indices}, height * width);
  return {reshape(sums, infer(specs_of(inputs))[0].shape)};
}

Tensors GridSampleGridGrad::definition(const Tensors& inputs) const {
  const Tensor &image = inputs[0], &grid = inputs[1];
  const Corners corners(grid, image.size(1), image.size(2));
  const Tensor weight_grads = sum(corners.values_of(image) * by_point(inputs[2]), {3}, KeepAxes::yes);
  const auto slope = [&](const Coordinate& along, const Coordinate& other, int64_t size) {
    return sum(where(along.is_beyond, weight_grads, -weight_grads) * other.weight, {2}) * (0.5 * size);
  };
  const Tensors slopes{slope(corners.x, corners.y, image.size(2)), slope(corners.y, corners.x, image.size(1))};
  return {reshape(concat(slopes, 2), grid.shape())};
}

Tensor grid_sample(const Tensor& image, const Tensor& grid) {
  return apply<GridSample>({image, cast(grid, accumulation_type(image.dtype()))});
}

Tensor affine_grid(const Tensor& matrices, int64_t height, int64_t width) {
  if (matrices.rank() != 3 || matrices.size(1) != 2 || matrices.size(2) != 3 || height < 1 || width < 1) {
    fail("affine_grid: matrices {} must be [N, 2, 3], and the size {} x {} positive", matrices.shape(), height, width);
  }
  const Tensor wide = widen(matrices);
  const auto column = [&](int i) { return reshape(slice(wide, 2, i, i + 1), {matrices.size(0), 1, 1, 2}); };
  const auto centres = [&](int64_t size) {
    return cast(arange(1 - size, size, 2, wide.device()), wide.dtype()) / size;
  };
  return column(0) * reshape(centres(width), {width, 1}) + column(1) * reshape(centres(height), {height, 1, 1}) +
         column(2);
}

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
