#pragma once

#include "fovea/nn/module.h"
#include "fovea/ops/ops.h"

namespace fovea {

// PAANet's contrast operator: weighs each pixel by how unlike its surroundings it is.
// Each channel has two 3x3 kernels that start as Sobel's. Their middle column (x) or row (y) stays zero, so only the
// six outer taps are parameters.
class Contrast final : public Layer {
 public:
  Contrast(const ModulePath& at, int64_t width)
      : Layer(at),
        x_taps_(parameter("x_taps", for_each_channel({-1, 1, -2, 2, -1, 1}, {width, 3, 2, 1}))),
        y_taps_(parameter("y_taps", for_each_channel({-1, -2, -1, 1, 2, 1}, {width, 2, 3, 1}))) {}

 private:
  static Tensor for_each_channel(const std::vector<float>& taps, const Shape& shape) {
    return broadcast_to(Tensor::from(taps, shape.with(0, 1)), shape);
  }

  Tensor forward(const Tensor& x) const override { return contrast_operator(x, x_taps_, y_taps_); }

  Tensor x_taps_, y_taps_;  // [C, 3, 2, 1] and [C, 2, 3, 1]
};

}  // namespace fovea
