#include "fovea/models/contrast.h"

#include "fovea/ops/ops.h"

namespace fovea {
namespace {

Tensor for_each_channel(const std::vector<float>& taps, const Shape& shape) {
  return broadcast_to(Tensor::from(taps, shape.with(0, 1)), shape);
}

// The response of a depthwise 3x3 kernel with zeros between the taps along `axis`.
Tensor edges(const Tensor& x, const Tensor& taps, int axis) {
  const Tensors sides = split(taps, axis, 2);
  const Tensor kernel = concat({sides[0], zeros_like(sides[0]), sides[1]}, axis);
  return widen(conv2d(x, kernel, {.padding = 1, .groups = static_cast<int>(x.size(3))}));
}

Tensor dot(const Tensor& a, const Tensor& b) { return sum(widen(a) * b, {3}, KeepAxes::yes); }

}  // namespace

Contrast::Contrast(const ModulePath& at, int64_t width)
    : Layer(at),
      x_taps_(parameter("x_taps", for_each_channel({-1, 1, -2, 2, -1, 1}, {width, 3, 2, 1}))),
      y_taps_(parameter("y_taps", for_each_channel({-1, -2, -1, 1, 2, 1}, {width, 2, 3, 1}))) {}

Tensor Contrast::forward(const Tensor& x) const {
  const Tensor gx = edges(x, x_taps_, 2), gy = edges(x, y_taps_, 1);
  const Tensor around = square(gx) + square(gy);
  const Tensor cosine = dot(x, around) * rsqrt(dot(x, x) * dot(around, around) + 1e-6);
  return x * cast(1 - cosine, x.dtype());
}

}  // namespace fovea
