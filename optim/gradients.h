#pragma once

#include "fovea/tensor/tensor.h"

namespace fovea {

// The Euclidean norm of all elements together.
Tensor gradient_norm(const Tensors& gradients);

// Scales the gradients down, all alike, so that their norm is at most `max_norm`.
Tensors clip_gradients(const Tensors& gradients, double max_norm);

// 1 or 0, for `commit_only_if`. It goes by the norm, so it costs one sum a gradient, shared with clipping, and also
// refuses gradients whose squares would overflow Adam's moments.
Tensor all_finite(const Tensor& loss, const Tensors& gradients);

// Averages the gradients of several batches. Under `compile`, `add` and `take` belong in different functions.
class GradientAccumulator {
 public:
  explicit GradientAccumulator(const NamedTensors& parameters);

  void add(const Tensors& gradients);
  // The mean of what was added since the last call; NaN if nothing was.
  Tensors take();

  NamedTensors state() const { return chained(sums_, {{"count", count_}}); }

 private:
  NamedTensors sums_;
  Tensor count_;
};

}  // namespace fovea
