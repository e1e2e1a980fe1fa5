#pragma once

#include "fovea/nn/module.h"

namespace fovea {

// PAANet's contrast operator: weighs each pixel by how unlike its surroundings it is.
// Each channel has two 3x3 kernels that start as Sobel's. Their middle column (x) or row (y) stays zero, so only the
// six outer taps are parameters.
class Contrast final : public Layer {
 public:
  Contrast(const ModulePath& at, int64_t width);

 private:
  Tensor forward(const Tensor& x) const override;

  Tensor x_taps_, y_taps_;  // [C, 3, 2, 1] and [C, 2, 3, 1]
};

}  // namespace fovea
