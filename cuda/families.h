#pragma once

// What the files of kernels share. Each defines `plan` or `lower` for its primitives; see table.cpp.

#include "fovea/cuda/planner.h"
#include "fovea/ops/ops.h"

namespace fovea::cuda {

// A primitive that `lower` makes, together with the function that plans its steps.
struct Lowered : LoweredPrimitive {
  using LoweredPrimitive::LoweredPrimitive;
  using Plan = std::function<Work(Planner&, const Step&)>;

  // Takes its name, attributes and cost from `original` on `original_inputs`.
  static Tensors of(const Primitive& original, const Tensors& original_inputs, const Tensors& inputs, Specs outputs,
                    Plan plan, LoopSockets sockets = {}, Plan plan_batch = nullptr);

  LoopSockets sockets;
  Plan plan;
  // If set, it plans several steps with the same attributes as one. Its inputs are the first's, the second's and so on.
  Plan plan_batch;
};

// As Backend::lower.
Tensors lower_by_table(const Hardware& hardware, const Primitive& primitive, const Tensors& inputs);

// The table's kernel, or else the primitive's own. Empty if there is neither. It refers to `primitive`.
Lowered::Plan find_plan(const Primitive& primitive, const Specs& inputs);

LoopSockets sockets_of(const Primitive& primitive);

// Adds up what a kernel has summed in parts, which are the rows of a matrix.
inline Tensor sum_of_parts(const Tensor& parts, const TensorSpec& whole) {
  const Tensor total = reshape(parts.size(0) > 1 ? sum(parts, {0}) : parts, whole.shape);
  return total.dtype() == whole.dtype ? total : cast(total, whole.dtype);
}

Tensors lower_in_squares(const Hardware& hardware, const ImageConvolution& convolution, const Tensors& inputs);
Tensors lower_in_squares(const Hardware& hardware, const ConvolutionWeightGrad& gradient, const Tensors& inputs);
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

// Empty unless it is depthwise, and suits kernels/depthwise.cuh. `original` gives the result its name and type.
Tensors lower_depthwise(const Primitive& original, const ConvProblem& problem, const Tensors& inputs);

// With the sizes of the convolution, and the positions of its epilogue's operands.
Specialization specialize(const Step& step, const char* family, const char* function, const ConvProblem& problem);

// Whether kernels/narrow.cuh can do it.
bool is_narrow(const Hardware& hardware, const ConvProblem& problem, DType dtype);
Work plan_narrow(const Hardware& hardware, const Step& step, const ConvProblem& problem);

}  // namespace fovea::cuda
