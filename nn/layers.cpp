#include "fovea/nn/layers.h"

#include <cmath>

#include "fovea/compiler/assign.h"

namespace fovea {
namespace {

ConvOptions op_options(const Conv2dOptions& options) {
  const auto padding = [&](int axis) {
    const int given = options.padding.along(axis);
    return given != Conv2dOptions::kKeepSize ? given
                                             : options.dilation.along(axis) * (options.kernel.along(axis) - 1) / 2;
  };
  return {options.stride, {padding(1), padding(2)}, options.dilation, options.groups};
}

Shape kernel_shape(int64_t outer, int64_t inner, const Conv2dOptions& options) {
  if (options.groups < 1 || outer % options.groups != 0 || inner % options.groups != 0) {
    fail("a convolution cannot split {} and {} channels into {} groups", inner, outer, options.groups);
  }
  return {outer, options.kernel.height, options.kernel.width, inner / options.groups};
}

}  // namespace

WeightedLayer::WeightedLayer(const ModulePath& at, const Shape& weight_shape, int64_t bias_size, Init init, int groups)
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
  if (bias_size > 0) bias = parameter("bias", is_uniform ? uniform({bias_size}) : zeros({bias_size}));
}

Conv2d::Conv2d(const ModulePath& at, int64_t in, int64_t out, Conv2dOptions options)
    : WeightedLayer(at, kernel_shape(out, in, options), options.bias ? out : 0, options.init, options.groups),
      options_(op_options(options)) {}

ConvTranspose2d::ConvTranspose2d(const ModulePath& at, int64_t in, int64_t out, Conv2dOptions options)
    : WeightedLayer(at, kernel_shape(in, out, options), options.bias ? out : 0, options.init, options.groups),
      options_(op_options(options)) {}

Tensor BatchNorm2d::forward(const Tensor& x) const {
  if (!training()) return batch_norm(x, weight, bias, running_mean, running_var, options_.epsilon);
  const BatchNormResult batch = batch_norm_training(x, weight, bias, options_.epsilon, ForwardPass::current()->ranks());
  if (x.count() == 0) return batch.output;  // An empty batch has no statistics.
  const auto moved = [&](const Tensor& from, const Tensor& to) { return from + options_.momentum * (to - from); };
  assign_in_turn({running_mean, running_var}, [&](const Tensors& running) {
    return Tensors{moved(running[0], batch.mean), moved(running[1], batch.unbiased_variance)};
  });
  return batch.output;
}

LayerNorm::LayerNorm(const ModulePath& at, const Shape& shape, double epsilon)
    : Layer(at), weight(parameter("weight", ones(shape))), bias(parameter("bias", zeros(shape))), epsilon_(epsilon) {}

Tensor LayerNorm::forward(const Tensor& x) const {
  const int rank = weight.rank();
  if (rank == 1) return layer_norm(x, weight, bias, epsilon_);
  if (x.rank() < rank || Shape(x.shape().end() - rank, x.shape().end()) != weight.shape()) {
    fail("layer_norm: input {} does not end in {}", x.shape(), weight.shape());
  }
  return reshape(layer_norm(flatten(x, -rank), flatten(weight), flatten(bias), epsilon_), x.shape());
}

GroupNorm::GroupNorm(const ModulePath& at, int groups, int64_t channels, double epsilon)
    : Layer(at),
      weight(parameter("weight", ones({channels}))),
      bias(parameter("bias", zeros({channels}))),
      groups_(groups),
      epsilon_(epsilon) {
  if (groups < 1 || channels % groups != 0) {
    fail("layer \"{}\" cannot split {} channels into {} groups", path(), channels, groups);
  }
}

Dropout::Dropout(const ModulePath& at, double probability) : Layer(at), probability_(probability) {
  if (!(probability >= 0 && probability < 1)) {
    fail("layer \"{}\": the probability of dropping must be at least 0 and below 1, not {}", path(), probability);
  }
}

Tensor Dropout::forward(const Tensor& x) const {
  if (probability_ == 0 || !training()) return x;
  const Tensor kept = ForwardPass::current()->random().uniform(draws_for(x.shape())) >= probability_;
  return cast(x * (kept / (1 - probability_)), x.dtype());
}

Shape DropPath::draws_for(const Shape& input) const {
  Shape per_sample = {input[0]};
  while (per_sample.rank() < input.rank()) per_sample.push_back(1);
  return per_sample;
}

}  // namespace fovea
