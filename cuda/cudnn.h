#pragma once

#include "fovea/cuda/tuner.h"
#include "fovea/ops/convolution.h"

namespace fovea::cuda {

// One of a convolution's three primitives, with all operands of one type.
struct ConvProblem {
  enum class Pass { forward, input_grad, weight_grad };

  Pass pass;
  ConvGeometry geometry;
  Epilogue epilogue;
  bool gelu_gradient = false;  // turns a GELU into its gradient; see kernels/epilogue.cuh
};

// Convolutions by cuDNN's graph API, which loads when this is made. It uses only engines that give the same bits every
// time, and that keep float32 as it is.
class Cudnn {
 public:
  explicit Cudnn(const Gpu& gpu);

  // Whether some engines do the epilogue too: a forward pass's bias, or that and ReLU with or without a residual.
  static bool can_fuse(const ConvProblem& problem);

  // The fastest of the library's engines and `rival`, a kernel of our own. Empty if there is neither. `finish` applies
  // the epilogue to a bare engine's output, in place.
  std::optional<Work> plan(Tuner& tuner, const Step& step, const ConvProblem& problem,
                           const std::optional<Launch>& finish, const std::optional<Work>& rival) const;

 private:
  struct Api;
  class Descriptor;
  class OperationGraph;

  std::shared_ptr<const Api> api_;
};

}  // namespace fovea::cuda
