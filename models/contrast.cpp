#include "fovea/models/contrast.h"

#include "fovea/ops/ops.h"

namespace fovea {
namespace {

Tensor for_each_channel(const std::vector<float>& taps, const Shape& shape) {
  return broadcast_to(Tensor::from(taps, shape.with(0, 1)), shape);
}

}  // namespace

Contrast::Contrast(const ModulePath& at, int64_t width)
    : Layer(at),
      x_taps_(parameter("x_taps", for_each_channel({-1, 1, -2, 2, -1, 1}, {width, 3, 2, 1}))),
      y_taps_(parameter("y_taps", for_each_channel({-1, -2, -1, 1, 2, 1}, {width, 2, 3, 1}))) {}

Tensor Contrast::forward(const Tensor& x) const { return contrast_operator(x, x_taps_, y_taps_); }

}  // namespace fovea
