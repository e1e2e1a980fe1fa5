#pragma once

#include "fovea/tensor/tensor.h"

namespace fovea {

struct GradcheckOptions {
  double step = 1e-6;
  double relative_tolerance = 1e-5;
  double absolute_tolerance = 1e-7;
  int64_t max_elements = 64;       // of each input; larger inputs are sampled
  std::vector<std::string> names;  // of the inputs, for the message
};

struct GradcheckResult {
  std::string failure;  // names the input, the element and both values; empty if all agree

  explicit operator bool() const { return failure.empty(); }
};

// Compares `grad` with central differences, on float64 copies of `inputs` on the CPU. The function's output, of any
// shape, is weighed by fixed random numbers. Integer inputs, such as indices, are passed on as they are.
GradcheckResult gradcheck(const std::function<Tensor(const Tensors&)>& function, const Tensors& inputs,
                          const GradcheckOptions& options = {});

// A copy of `x` as `gradcheck` passes it on.
Tensor gradcheck_copy(const Tensor& x);

}  // namespace fovea
