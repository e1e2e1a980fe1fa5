#include "fovea/ops/normalization.h"

#include <cmath>

#include "fovea/ops/checks.h"
#include "fovea/ops/ops.h"

namespace fovea {
namespace {

// Checks x and the per-channel tensors after it.
Specs like_first(const std::string& op, const Specs& inputs) {
  require_floating(op, inputs[0]);
  checked_axis(op, inputs[0].shape, -1);
  for (size_t i = 1; i < inputs.size(); ++i) {
    if (inputs[i] != per_channel(inputs[0])) {
      fail("{}: input {} needs parameters that are {}, not {}{}", op, inputs[0], per_channel(inputs[0]), inputs[i],
           layout_hint(inputs[0].shape, inputs[i].shape.count()));
    }
  }
  return {inputs[0]};
}

Tensor channel_mean(const Tensor& x) { return mean(x, {-1}, KeepAxes::yes); }

Tensor sum_per_channel(const Tensor& x) { return sum(x, axis_range(0, x.rank() - 1)); }

double values_per_channel(const Tensor& x, const Ranks& ranks) {
  return std::round(static_cast<double>(x.shape().with(-1, 1).count()) / ranks.share);
}

struct Standardised {
  Tensor values, inverse_deviation;
};

Standardised standardise_channels(const Tensor& x, double epsilon) {
  const Tensor centred = x - channel_mean(widen(x));
  const Tensor inverse_deviation = rsqrt(channel_mean(square(centred)) + epsilon);
  return {centred * inverse_deviation, inverse_deviation};
}

}  // namespace

Specs LayerNormForward::infer(const Specs& inputs) const { return like_first(name(), inputs); }

Tensors LayerNormForward::gradient(const Backward& backward) const {
  return apply_all(std::make_shared<LayerNormGrad>(epsilon), {backward.inputs[0], backward.inputs[1], backward.grad()});
}

Tensors LayerNormForward::definition(const Tensors& inputs) const {
  return {cast(standardise_channels(inputs[0], epsilon).values * inputs[1] + inputs[2], inputs[0].dtype())};
}

Tensors LayerNormGrad::definition(const Tensors& inputs) const {
  const auto [standard, inverse_deviation] = standardise_channels(inputs[0], epsilon);
  const Tensor g = widen(inputs[2]), scaled = g * inputs[1];
  const Tensor x_grad =
      (scaled - channel_mean(scaled) - standard * channel_mean(scaled * standard)) * inverse_deviation;
  return {cast(x_grad, inputs[0].dtype()), sum_per_channel(g * standard), sum_per_channel(g)};
}

Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double epsilon) {
  return apply<LayerNormForward>({x, weight, bias}, epsilon);
}

Tensor group_norm(const Tensor& x, int groups, const Tensor& weight, const Tensor& bias, double epsilon) {
  like_first("group_norm", specs_of({x, weight, bias}));
  if (x.rank() < 2 || groups < 1 || x.size(-1) % groups != 0) {
    fail("group_norm: input {} is not [N, ..., C] with C a multiple of {} groups", x.shape(), groups);
  }
  // Averaging over the pixels first keeps every large loop on whole rows of channels.
  const Tensor pixels = reshape(x, {x.size(0), x.shape().with(0, 1).with(-1, 1).count(), x.size(-1)});
  const auto group_mean = [&](const Tensor& values) {
    const Tensor grouped = reshape(mean(values, {1}), {x.size(0), groups, x.size(-1) / groups});
    return reshape(broadcast_to(channel_mean(grouped), grouped.shape()), {x.size(0), 1, x.size(-1)});
  };
  const Tensor centred = pixels - group_mean(widen(pixels));
  const Tensor scale = rsqrt(group_mean(square(centred)) + epsilon) * weight;
  return reshape(cast(centred * scale + bias, x.dtype()), x.shape());
}

Specs Moments::infer(const Specs& inputs) const {
  const TensorSpec statistic = per_channel(like_first("batch_norm", inputs)[0]);
  return {statistic, statistic};
}

Tensors Moments::definition(const Tensors& inputs) const {
  const double count = std::max(values_per_channel(inputs[0], {}), 1.0);
  const Tensor centre = sum_per_channel(widen(inputs[0])) / count;
  return {centre, sum_per_channel(square(inputs[0] - centre)) / count};
}

Specs BatchNorm::infer(const Specs& inputs) const { return like_first(name(), inputs); }

Tensors BatchNorm::definition(const Tensors& inputs) const {
  return {cast((inputs[0] - inputs[3]) * (inputs[1] * inputs[4]) + inputs[2], inputs[0].dtype())};
}

Tensors BatchNorm::gradient(const Backward& backward) const {
  const Tensor &x = backward.inputs[0], &weight = backward.inputs[1], &inverse_deviation = backward.inputs[4];
  const Tensor g = widen(backward.grad()), centred = x - backward.inputs[3];
  const Tensor bias_grad = sum_per_channel(g), weight_grad = sum_per_channel(g * centred) * inverse_deviation;
  Tensors totals{bias_grad, weight_grad};
  if (ranks.communicator) totals = split(all_reduce(concat(totals, 0), ranks), 0, 2);
  const double count = values_per_channel(x, ranks);
  const Tensor drift = totals[0] / count, stretch = totals[1] * inverse_deviation / count;
  const Tensor scale = weight * inverse_deviation;
  return {(g - drift - centred * stretch) * scale, weight_grad, bias_grad, {}, {}};
}

BatchNormResult batch_norm_training(const Tensor& x, const Tensor& weight, const Tensor& bias, double epsilon,
                                    const Ranks& ranks) {
  like_first("batch_norm", specs_of({x, weight, bias}));
  const Tensors local = apply_all(std::make_shared<Moments>(), {x});
  Tensor centre = local[0], variance = local[1];
  if (ranks.communicator) {
    centre = all_reduce(local[0] * ranks.share, ranks);
    variance = all_reduce((local[1] + square(local[0] - centre)) * ranks.share, ranks);
  }
  const double count = values_per_channel(x, ranks);
  return {apply<BatchNorm>({x, weight, bias, centre, rsqrt(variance + epsilon)}, ranks), centre,
          variance * (count > 1 ? count / (count - 1) : 1)};
}

Specs ChannelAffine::infer(const Specs& inputs) const { return like_first("batch_norm", inputs); }

Tensors ChannelAffine::definition(const Tensors& inputs) const {
  return {cast(inputs[0] * inputs[1] + inputs[2], inputs[0].dtype())};
}

Tensor batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, const Tensor& mean, const Tensor& variance,
                  double epsilon) {
  like_first("batch_norm", specs_of({x, weight, bias, mean, variance}));
  const Tensor scale = weight * rsqrt(variance + epsilon);
  return apply<ChannelAffine>({x, scale, bias - mean * scale});
}

}  // namespace fovea
