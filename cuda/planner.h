#pragma once

#include "fovea/cuda/tuner.h"
#include "fovea/ops/convolution.h"

namespace fovea::cuda {

struct Cublas;
struct Cudnn;

// To plan a step is to choose the Work that does it. This is all that planning draws on. It is never destroyed: tensors
// may outlive their backend, and at exit NVIDIA's libraries may have shut down first.
struct Planner {
  Planner(int index, const Platform& platform) : gpu(index, platform) {}

  // Each library loads when it is first asked for.
  const Cublas& cublas();
  const Cudnn& cudnn();

  Gpu gpu;
  Tuner tuner{gpu};

 private:
  std::shared_ptr<const Cublas> cublas_;
  std::shared_ptr<const Cudnn> cudnn_;
};

// Launches the steps directly, until it is run twice in a row on the same buffers: then it records them as one graph.
std::unique_ptr<Executable> make_executable(Planner& planner, const Program& program);

// `batch` products of row-major matrices: output = relu(a b + bias + residual), where a is [rows, depth] and b is
// [depth, columns] once transposed as asked. The bias and the residual have the output's type.
struct Gemm {
  int64_t batch = 1, rows, columns, depth;
  bool transpose_a = false, transpose_b = false;
  int a = 0, b = 1, bias = -1, residual = -1;  // positions among the step's inputs
  bool relu = false;
};

// Empty if cuBLASLt has no kernel for it.
std::optional<Work> plan_with_cublas(Planner& planner, const Step& step, const Gemm& gemm);

// One of a convolution's three primitives, with all operands of one type.
struct ConvProblem {
  enum class Pass { forward, input_grad, weight_grad };

  Pass pass;
  ConvGeometry geometry;
  Epilogue epilogue;
  bool gelu_gradient = false;  // turns a GELU into its gradient; see kernels/epilogue.cuh
};

// Whether some of cuDNN's engines do the epilogue too: a forward pass's bias, or that and ReLU with or without a
// residual.
bool cudnn_can_fuse(const ConvProblem& problem);

// The fastest of cuDNN's engines, if it has any. `finish` applies the epilogue to a bare engine's output, in place.
std::optional<Work> plan_with_cudnn(Planner& planner, const Step& step, const ConvProblem& problem,
                                    const std::optional<Launch>& finish);

}  // namespace fovea::cuda
