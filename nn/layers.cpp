#include "fovea/nn/layers.h"

#include <cmath>

#include "fovea/compiler/assign.h"
#include "fovea/ops/ops.h"

namespace fovea {
namespace {

ConvOptions op_options(const Conv2dOptions& options) {
  const int padding = options.padding.value_or(options.dilation * (options.kernel - 1) / 2);
  return {.stride = options.stride, .padding = padding, .dilation = options.dilation, .groups = options.groups};
}

Shape kernel_shape(int64_t outer, int64_t inner, const Conv2dOptions& options) {
  if (options.groups < 1 || outer % options.groups != 0 || inner % options.groups != 0) {
    fail("a convolution cannot split {} and {} channels into {} groups", inner, outer, options.groups);
  }
  return {outer, options.kernel, options.kernel, inner / options.groups};
}

std::optional<int64_t> size_if(bool wanted, int64_t size) { return wanted ? std::optional(size) : std::nullopt; }

}  // namespace

WeightedLayer::WeightedLayer(const ModulePath& at, const Shape& weight_shape, std::optional<int64_t> bias_size,
                             Init init, int groups)
    : Layer(at) {
  for (const int64_t size : weight_shape) {
    if (size < 1) fail("layer \"{}\" would have a weight of shape {}", path(), weight_shape);
  }
  const auto count = static_cast<double>(weight_shape.count());
  const double fan_in = count / weight_shape[0];
  const double fan_out = count / weight_shape[-1] / (init == Init::he_per_group ? groups : 1);
  const auto uniform = [&](const Shape& shape) {
    return initial_random().uniform(shape, -1 / std::sqrt(fan_in), 1 / std::sqrt(fan_in));
  };
  const double deviation = init == Init::transformer ? 0.02 : std::sqrt(2 / fan_out);
  const bool is_uniform = init == Init::pytorch;
  weight =
      parameter("weight", is_uniform ? uniform(weight_shape) : initial_random().normal(weight_shape, 0, deviation));
  if (bias_size) bias = parameter("bias", is_uniform ? uniform({*bias_size}) : zeros({*bias_size}));
}

Linear::Linear(const ModulePath& at, int64_t in, int64_t out, LinearOptions options)
    : WeightedLayer(at, {out, in}, size_if(options.bias, out), options.init) {}

Tensor Linear::forward(const Tensor& x) const { return linear(x, weight, bias); }

Conv2d::Conv2d(const ModulePath& at, int64_t in, int64_t out, Conv2dOptions options)
    : WeightedLayer(at, kernel_shape(out, in, options), size_if(options.bias, out), options.init, options.groups),
      options_(op_options(options)) {}

Tensor Conv2d::forward(const Tensor& x) const { return conv2d(x, weight, bias, options_); }

ConvTranspose2d::ConvTranspose2d(const ModulePath& at, int64_t in, int64_t out, Conv2dOptions options)
    : WeightedLayer(at, kernel_shape(in, out, options), size_if(options.bias, out), options.init, options.groups),
      options_(op_options(options)) {}

Tensor ConvTranspose2d::forward(const Tensor& x) const { return conv_transpose2d(x, weight, bias, options_); }

BatchNorm2d::BatchNorm2d(const ModulePath& at, int64_t channels, BatchNormOptions options)
    : Layer(at),
      weight(parameter("weight", full({{channels}}, options.initial_weight))),
      bias(parameter("bias", zeros({channels}))),
      running_mean(buffer("running_mean", zeros({channels}))),
      running_var(buffer("running_var", ones({channels}))),
      options_(options) {}

Tensor BatchNorm2d::forward(const Tensor& x) const {
  if (!training()) return batch_norm(x, weight, bias, running_mean, running_var, options_.epsilon);
  const BatchNormResult batch = batch_norm_training(x, weight, bias, options_.epsilon, ForwardPass::current()->ranks());
  const auto moved = [&](const Tensor& from, const Tensor& to) { return from + options_.momentum * (to - from); };
  assign({running_mean, running_var}, {moved(running_mean, batch.mean), moved(running_var, batch.unbiased_variance)});
  return batch.output;
}

ChannelNorm::ChannelNorm(const ModulePath& at, int64_t channels, double epsilon)
    : Layer(at),
      weight(parameter("weight", ones({channels}))),
      bias(parameter("bias", zeros({channels}))),
      epsilon_(epsilon) {}

Tensor ChannelNorm::forward(const Tensor& x) const { return layer_norm(x, weight, bias, epsilon_); }

PRelu::PRelu(const ModulePath& at, int64_t channels)
    : Layer(at), weight(parameter("weight", full({{channels}}, 0.25))) {}

Tensor PRelu::forward(const Tensor& x) const { return prelu(x, weight); }

DropPath::DropPath(const ModulePath& at, double probability) : Layer(at), probability_(probability) {
  if (!(probability >= 0 && probability < 1)) fail("drop-path must be at least 0 and below 1, not {}", probability);
}

Tensor DropPath::forward(const Tensor& x) const {
  if (probability_ == 0 || !training()) return x;
  Shape per_sample = {x.size(0)};
  while (per_sample.rank() < x.rank()) per_sample.push_back(1);
  const Tensor kept = ForwardPass::current()->random().uniform(per_sample) >= probability_;
  return cast(x * (kept / (1 - probability_)), x.dtype());
}

}  // namespace fovea
