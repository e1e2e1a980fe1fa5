#pragma once

// What each file of kernels offers the backend. `lower_*` is as Backend::lower, and gives nothing where the definition
// serves better. `plan_*` is for primitives that need no rewriting.

#include "fovea/compiler/backend.h"
#include "fovea/cuda/cublas.h"
#include "fovea/cuda/cudnn.h"
#include "fovea/ops/ops.h"

namespace fovea::cuda {

// All that planning a step draws on. A library loads when a step first needs it.
class Planner {
 public:
  explicit Planner(Gpu& planned_for) : gpu(planned_for), tuner(planned_for) {}

  const Cublas& cublas() { return cublas_ ? *cublas_ : cublas_.emplace(gpu); }
  const Cudnn& cudnn() { return cudnn_ ? *cudnn_ : cudnn_.emplace(gpu); }

  Gpu& gpu;
  Tuner tuner;

 private:
  std::optional<Cublas> cublas_;
  std::optional<Cudnn> cudnn_;
};

// A primitive on operands of the backend's choosing, which knows how it is done.
struct Lowered final : Primitive {
  using Plan = std::function<Work(Planner&, const Step&)>;

  // Takes its name, attributes and cost from `original` on `original_inputs`.
  static Tensors of(const Primitive& original, const Tensors& original_inputs, const Tensors& inputs, Specs outputs,
                    Plan plan, LoopSockets sockets = {});

  std::string name() const override { return label; }
  std::optional<std::string> attributes() const override { return settings; }
  Specs infer(const Specs& /*inputs*/) const override { return outputs; }
  int64_t multiply_adds(const Specs& /*inputs*/) const override { return cost; }

  std::string label;
  std::optional<std::string> settings;
  Specs outputs;
  int64_t cost = 0;
  LoopSockets sockets;
  Plan plan;
};

// Adds up what a kernel has summed in parts, which are the rows of a matrix.
inline Tensor sum_of_parts(const Tensor& parts, const TensorSpec& whole) {
  const Tensor total = reshape(parts.size(0) > 1 ? sum(parts, {0}) : parts, whole.shape);
  return total.dtype() == whole.dtype ? total : cast(total, whole.dtype);
}

Tensors lower_matmul(const Matmul& matmul, const Tensors& inputs);
Tensors lower_convolution(const Hardware& hardware, const ImageConvolution& convolution, const Tensors& inputs);
Tensors lower_weight_grad(const Hardware& hardware, const ConvolutionWeightGrad& gradient, const Tensors& inputs);
Tensors lower_in_squares(const Hardware& hardware, const ImageConvolution& convolution, const Tensors& inputs);
Tensors lower_in_squares(const Hardware& hardware, const ConvolutionWeightGrad& gradient, const Tensors& inputs);
// Empty unless it is depthwise, and suits kernels/depthwise.cuh. `original` gives the result its name and type.
Tensors lower_depthwise(const Primitive& original, const ConvProblem& problem, const Tensors& inputs);
Tensors lower_layer_norm(const LayerNorm& norm, const Tensors& inputs);
Tensors lower_layer_norm_grad(const Hardware& hardware, const LayerNormGrad& gradient, const Tensors& inputs);
Tensors lower_moments(const Moments& moments, const Tensors& inputs);
Tensors lower_attention(const Hardware& hardware, const Attention& attention, const Tensors& inputs);
Tensors lower_attention_grad(const Hardware& hardware, const AttentionGrad& gradient, const Tensors& inputs);
Tensors lower_contrast(const ContrastOperator& contrast, const Tensors& inputs);
Tensors lower_contrast_grad(const Hardware& hardware, const ContrastOperatorGrad& gradient, const Tensors& inputs);
Tensors lower_concat(const Concat& concat, const Tensors& inputs);

Graph join_depthwise(const Hardware& hardware, const Graph& graph);

// With the sizes of the convolution, and the positions of its epilogue's operands.
Specialization specialize(const Step& step, const char* family, const char* function, const ConvProblem& problem);

// Whether kernels/narrow.cuh can do it.
bool is_narrow(const Hardware& hardware, const ConvProblem& problem, DType dtype);
Work plan_narrow(const Hardware& hardware, const Step& step, const ConvProblem& problem);

Work plan_fused(const Hardware& hardware, const Fused& fused, const Step& step);
Work plan_fused_batch(const Hardware& hardware, const FusedBatch& batch, const Step& step);
Work plan_resample(const Hardware& hardware, const Resample& resample, const Step& step);
Work plan_max_pool(const PoolOptions& options, const Step& step);
Work plan_warp(const AffineWarp& warp, const Step& step);
Work plan_concat(const Concat& concat, const Step& step);
Work plan_random(const RandomUniform& random, const Step& step);

}  // namespace fovea::cuda
