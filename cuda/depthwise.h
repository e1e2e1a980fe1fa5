#pragma once

#include "fovea/cuda/families.h"

namespace fovea::cuda {

// One of a depthwise convolution's three passes, by kernels/depthwise.cuh.
struct Depthwise final : Lowered {
  using Lowered::Lowered;
  void set_problem(const ConvProblem& asked);

  // Whether `all_gradients` suits its sizes.
  bool has_joint_gradients() const;
  // For an input gradient, given its operands and then the forward pass's image. Gives the input gradient, and parts of
  // three sums: the weight's gradient, and for each channel the incoming and the outgoing gradient.
  Tensors all_gradients(const Hardware& hardware, const Tensors& operands) const;

  ConvProblem problem;
};

}  // namespace fovea::cuda
