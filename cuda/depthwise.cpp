#include <numeric>

#include "fovea/cuda/families.h"
#include "fovea/cuda/tiling.h"

namespace fovea::cuda {
namespace {

using Pass = ConvProblem::Pass;

// The input gradient of a depthwise convolution with no stride, as the forward pass of another.
ConvProblem as_computed(ConvProblem problem) {
  if (problem.pass != Pass::input_grad) return problem;
  ConvGeometry& sizes = problem.geometry;
  std::swap(sizes.in_height, sizes.out_height);
  std::swap(sizes.in_width, sizes.out_width);
  sizes.padding = sizes.dilation.height * (sizes.kernel_height - 1) - sizes.padding.height;
  return problem;
}

Work plan_in_tiles(const ConvProblem& problem, Planner& planner, const Step& step) {
  const ConvGeometry& sizes = problem.geometry;
  // A thread holds a vector of channels for every tap.
  const bool slides = sizes.stride == 1;
  const Tiling tiling(sizes, sizes.taps() <= 9 ? 4 : 1, slides ? 2 : 1, slides ? 4 : 1);
  if (problem.pass == Pass::weight_grad) {
    const ReductionLayout::Options options{.kept_fastest = true, .blocks_per_multiprocessor = 2, .least_terms = 2};
    return tiling.describe(specialize(step, "depthwise.cuh", "depthwise_weight_grad", problem))
        .reducing({planner.gpu.hardware(), tiling.vectors, tiling.tiles, options},
                  sizes.taps() * tiling.vector * sizeof(float));
  }
  return tiling.describe(specialize(step, "depthwise.cuh", "depthwise", problem))
      .set("kLanes", std::gcd(tiling.vectors, 16))
      .set("kTurned", problem.pass == Pass::input_grad)
      .on_threads(tiling.tiles * tiling.vectors);
}

}  // namespace

void Depthwise::set_problem(const ConvProblem& asked) {
  problem = asked;
  plan = std::bind_front(plan_in_tiles, as_computed(asked));
}

bool Depthwise::has_joint_gradients() const {
  const ConvGeometry& sizes = problem.geometry;
  return sizes.taps() == 9 && sizes.padding == sizes.dilation;
}

Tensors Depthwise::all_gradients(const Hardware& hardware, const Tensors& operands) const {
  const ConvProblem computed = as_computed(problem);
  const Tiling tiling(computed.geometry, 2, 2, 4);
  const ReductionLayout layout = tiling.in_parts(hardware);
  const auto parts = [&](int64_t each) {
    return TensorSpec{{layout.splits, computed.geometry.in_channels * each}, DType::float32, operands[0].device()};
  };
  const Specs results = {outputs[0], parts(9), parts(1), parts(1)};
  auto joined = std::make_shared<Lowered>("conv2d_grads", settings, results, 2 * cost);
  joined->plan = [=](Planner& /*planner*/, const Step& step) {
    return tiling.describe(specialize(step, "depthwise.cuh", "depthwise_grads", computed)).reducing_in_parts(layout);
  };
  return apply_all(joined, operands);
}

Tensors lower_depthwise(const Primitive& original, const ConvProblem& problem, const Tensors& inputs) {
  const ConvGeometry& sizes = problem.geometry;
  const bool can_turn = sizes.stride == 1 && sizes.kernel_height == sizes.kernel_width;
  const bool fits_tiles = sizes.is_depthwise() && sizes.treats_axes_alike() && sizes.taps() <= 49;
  if (!fits_tiles || (problem.pass == Pass::input_grad && !can_turn)) return {};
  Tensors operands = inputs;
  if (problem.pass != Pass::weight_grad) operands[1] = taps_by_channels(inputs[1], inputs[0].dtype());
  const Specs results = original.infer(specs_of(inputs));
  auto lowered = std::make_shared<Depthwise>(original.name(), original.attributes(), results, sizes.multiply_adds());
  lowered->set_problem(problem);
  return apply_all(lowered, operands);
}

}  // namespace fovea::cuda
