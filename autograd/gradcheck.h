#pragma once

#include <functional>
#include <string>

#include "fovea/tensor/tensor.h"

namespace fovea {

struct GradcheckOptions {
  double step = 1e-6;
  double relative_tolerance = 1e-5;
  double absolute_tolerance = 1e-7;
  int64_t max_elements = 64;  // of each input; larger inputs are sampled
};

struct GradcheckResult {
  std::string failure;  // names the input, the element and both values; empty if all agree

  explicit operator bool() const { return failure.empty(); }
};

// Compares `grad` with central differences, on float64 copies of `inputs` on the CPU. The function's output, of any
// shape, is weighed by fixed random numbers.
GradcheckResult gradcheck(const std::function<Tensor(const Tensors&)>& function, const Tensors& inputs,
                          GradcheckOptions options = {});

}  // namespace fovea
