#pragma once

#include "fovea/ops/all_reduce.h"

namespace fovea {

// Throughout, channels are the last axis of `x`, the result has the type of `x`, and tensors with one value for each
// channel are in its accumulation type.

Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double epsilon = 1e-5);
// Normalises each of `groups` runs of channels over all of a sample's pixels. `x` is [N, ..., C].
Tensor group_norm(const Tensor& x, int groups, const Tensor& weight, const Tensor& bias, double epsilon = 1e-5);

struct BatchNormResult {
  Tensor output;
  Tensor mean;
  Tensor unbiased_variance;  // for the running statistics; with one value a channel, zero
};
// Normalises by the statistics of the batch, over all ranks.
BatchNormResult batch_norm_training(const Tensor& x, const Tensor& weight, const Tensor& bias, double epsilon = 1e-5,
                                    const Ranks& ranks = {});
// Normalises by the given statistics. Where those are constant, the compiler folds them into the convolution before.
Tensor batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, const Tensor& mean, const Tensor& variance,
                  double epsilon = 1e-5);

// Operands: (x, weight, bias).
struct LayerNormForward final : NamedPrimitive {
  explicit LayerNormForward(double added) : NamedPrimitive("layer_norm", fmt::to_string(added)), epsilon(added) {}
  Specs infer(const Specs& inputs) const override;
  Tensors gradient(const Backward& backward) const override;
  Tensors definition(const Tensors& inputs) const override;

  double epsilon;  // added to the variance
};

// From (x, weight, the output's gradient) to the gradients of (x, weight, bias).
struct LayerNormGrad final : NamedPrimitive {
  explicit LayerNormGrad(double added) : NamedPrimitive("layer_norm_grad", fmt::to_string(added)), epsilon(added) {}
  Specs infer(const Specs& inputs) const override { return {inputs[0], inputs[1], inputs[1]}; }
  Tensors definition(const Tensors& inputs) const override;

  double epsilon;  // added to the variance
};

// Each channel's mean and biased variance. Both are 0 for an empty batch.
struct Moments final : NamedPrimitive {
  Moments() : NamedPrimitive("moments") {}
  Specs infer(const Specs& inputs) const override;
  Tensors definition(const Tensors& inputs) const override;
};

// Operands: (x, weight, bias, mean, 1 / standard deviation). The last two are the batch's own, and the gradient of x
// includes what flows through them.
struct BatchNorm final : NamedPrimitive {
  explicit BatchNorm(Ranks job) : NamedPrimitive("batch_norm"), ranks(std::move(job)) {}
  Specs infer(const Specs& inputs) const override;
  Tensors gradient(const Backward& backward) const override;
  Tensors definition(const Tensors& inputs) const override;

  Ranks ranks;
};

// x * scale + shift, for each channel.
struct ChannelAffine final : NamedPrimitive {
  ChannelAffine() : NamedPrimitive("channel_affine") {}
  Specs infer(const Specs& inputs) const override;
  Tensors definition(const Tensors& inputs) const override;
};

}  // namespace fovea
