#include "fovea/cuda/families.h"
#include "fovea/cuda/tiling.h"

namespace fovea::cuda {
namespace {

ConvProblem as_convolution(const Tensor& x) {
  const ConvOptions options{.padding = 1, .groups = static_cast<int>(x.size(3))};
  return {ConvProblem::Pass::forward, ConvGeometry::of(x.shape(), {x.size(3), 3, 3, 1}, options)};
}

Tensors with_packed_taps(Tensors inputs) {
  for (const int taps : {1, 2}) inputs[taps] = taps_by_channels(inputs[taps], inputs[0].dtype());
  return inputs;
}

// Empty unless a pixel's channels fit in a warp.
Tensors for_each_pixel(const char* function, const Primitive& original, const Tensors& inputs, int outputs) {
  const ConvProblem problem = as_convolution(inputs[0]);
  const Tiling tiling(problem.geometry, 4, 2, 2);
  if (tiling.vectors > 32 || tiling.tiles == 0) return {};
  const int64_t lanes = std::bit_ceil<uint64_t>(tiling.vectors);
  const auto plan = [=](Planner& /*planner*/, const Step& step) {
    Specialization kernel = tiling.describe(specialize(step, "contrast.cuh", function, problem));
    kernel.declare(fmt::format("static constexpr float kEpsilon = {};", literal(ContrastOperator::kEpsilon)));
    const int64_t threads = tiling.tiles * lanes;
    return kernel.set("kLanes", lanes).set("kThreads", threads).on_blocks(ceil_div(threads, kBlockThreads));
  };
  return Lowered::of(original, inputs, with_packed_taps(inputs), Specs(outputs, inputs[0].spec()), plan);
}

}  // namespace

Tensors lower(const Hardware& /*hardware*/, const ContrastOperator& contrast, const Tensors& inputs) {
  return for_each_pixel("contrast", contrast, inputs, 1);
}

Tensors lower(const Hardware& hardware, const ContrastOperatorGrad& gradient, const Tensors& inputs) {
  const Tensors grads = for_each_pixel("contrast_grad", gradient, inputs, 3);
  if (grads.empty()) return {};
  const Tensors operands = chained(with_packed_taps({inputs[0], inputs[1], inputs[2]}), grads);

  const ConvProblem problem = as_convolution(inputs[0]);
  const Tiling tiling(problem.geometry, 2, 2, 4);
  const ReductionLayout layout = tiling.in_parts(hardware);
  const TensorSpec parts{{layout.splits, inputs[1].count()}, DType::float32, inputs[0].device()};
  const auto plan = [=](Planner& /*planner*/, const Step& step) {
    return tiling.describe(specialize(step, "contrast.cuh", "edges_grad", problem)).reducing_in_parts(layout);
  };
  Tensors results = Lowered::of(gradient, inputs, operands, {inputs[0].spec(), parts, parts}, plan);
  for (const int taps : {1, 2}) results[taps] = sum_of_parts(results[taps], inputs[taps].spec());
  return results;
}

}  // namespace fovea::cuda
