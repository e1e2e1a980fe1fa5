// A 1x1 convolution mixes channels and a resize mixes pixels, so they commute; and a convolution of concatenated
// images is the sum of convolutions of the parts. Below a doubling, a part costs a quarter.

#include "fovea/compiler/passes.h"
#include "fovea/ops/ops.h"

namespace fovea {
namespace {

// Narrower parts cost more as separate products than they save.
constexpr int64_t kFewestChannels = 16;

int64_t pixels(const Shape& image) { return image[1] * image[2]; }

// Whether `coarse` enlarged to `fine` is better narrowed to `channels` first.
bool is_worth_moving(const Shape& coarse, const Shape& fine, int64_t channels) {
  return pixels(coarse) < pixels(fine) && coarse[3] >= std::max(channels, kFewestChannels);
}

// Null unless `x` is an enlargement that is worth moving. It must keep a bias constant.
const Resample* enlargement(const Tensor& x, int64_t channels) {
  const auto* resample = source<Resample>(x);
  return resample && resample->keeps_constants() && is_worth_moving(operands_of(x)[0].shape(), x.shape(), channels)
             ? resample
             : nullptr;
}

// The images that make up the input `x` of a 1x1 convolution, if any of them is an enlargement that is worth moving.
Tensors parts_to_split(const Tensor& x, const ConvGeometry& geometry) {
  const auto* joined = source<Concat>(x);
  Tensors parts = joined && joined->axis == 3 ? operands_of(x) : Tensors{x};
  const bool gains = std::ranges::any_of(parts, [&](const Tensor& p) { return enlargement(p, geometry.out_channels); });
  const bool has_gap = std::any_of(parts.begin(), parts.end(), [](const Tensor& p) { return p.size(3) == 0; });
  return geometry.is_pointwise() && gains && !has_gap ? parts : Tensors{};
}

Tensors split_forward(const Convolution& convolution, const Tensors& inputs) {
  const int64_t channels = convolution.geometry.out_channels;
  const Tensors parts = parts_to_split(inputs[0], convolution.geometry);
  if (parts.empty() || !convolution.epilogue.is_at_most_bias()) return {};
  // Enlargements come first, so that the other parts' epilogues can take the sum and what follows it.
  Tensor total, bias = convolution.epilogue.bias ? inputs[2] : Tensor();
  for (const bool enlarged : {true, false}) {
    int64_t end = 0;
    for (const Tensor& part : parts) {
      end += part.size(3);
      if ((enlargement(part, channels) != nullptr) != enlarged) continue;
      const Tensor weight = slice(inputs[1], 3, end - part.size(3), end);
      Tensor term = conv2d(enlarged ? operands_of(part)[0] : part, weight, std::exchange(bias, {}));
      if (enlarged) term = apply_one(part.value().node->primitive, {term});
      total = total.defined() ? term + total : term;
    }
  }
  return {total};
}

Tensors split_weight_grad(const ConvolutionWeightGrad& weight_grad, const Tensors& inputs) {
  const int64_t channels = weight_grad.geometry.out_channels;
  Tensors pieces;
  for (Tensor part : parts_to_split(inputs[0], weight_grad.geometry)) {
    Tensor g = inputs[1];
    if (const Resample* resample = enlargement(part, channels)) {
      part = operands_of(part)[0];
      g = resample->gradient({.inputs = {part}, .output_grads = {g}})[0];
    }
    const ConvGeometry geometry = ConvGeometry::of(part.shape(), {channels, 1, 1, part.size(3)}, {});
    pieces.push_back(apply<ConvolutionWeightGrad>({part, g}, geometry, weight_grad.dtype));
  }
  return pieces.empty() ? pieces : Tensors{concat(pieces, 3)};
}

bool is_bare_pointwise(const ImageConvolution* convolution) {
  return convolution && convolution->geometry.is_pointwise() && convolution->epilogue == Epilogue{};
}

}  // namespace

Graph move_below_resizes(const Graph& graph) {
  Rewriter rewriter;
  return rewriter.run(graph, [&](const Node& node, const Tensors& inputs) -> Tensors {
    if (const auto* forward = node.as<Convolution>()) return split_forward(*forward, inputs);
    if (const auto* weight_grad = node.as<ConvolutionWeightGrad>()) return split_weight_grad(*weight_grad, inputs);
    // The input gradient is cut into the parts' by slices, and an enlarged part's then shrinks.
    const auto* part = node.as<Slice>();
    if (part && part->step == 1 && part->axis == 3 && part->stop - part->start >= kFewestChannels &&
        is_bare_pointwise(source<ConvolutionInputGrad>(inputs[0]))) {
      const Tensors operands = operands_of(inputs[0]);
      return {conv_transpose2d(operands[0], slice(operands[1], 3, part->start, part->stop))};
    }
    if (node.as<Resample>() && is_bare_pointwise(rewriter.sole_source<ConvolutionInputGrad>(inputs[0]))) {
      const Tensors operands = operands_of(inputs[0]);
      if (!is_worth_moving(node.outputs[0].shape, inputs[0].shape(), operands[0].size(3))) return {};
      return {conv_transpose2d(apply_one(node.primitive, {operands[0]}), operands[1])};
    }
    return {};
  });
}

}  // namespace fovea
