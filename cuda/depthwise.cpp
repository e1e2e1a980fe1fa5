// Depthwise convolutions, and the nodes around them that their kernels take on.

#include <algorithm>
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
  sizes.padding = sizes.dilation * (sizes.kernel_height - 1) - sizes.padding;
  return problem;
}

// One of the three passes, alone.
struct InTiles {
  Work operator()(Planner& planner, const Step& step) const {
    const ConvProblem problem = as_computed(asked);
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

  ConvProblem asked;
};

// What computes `value`, if that is the given pass in tiles.
const ConvProblem* tiled(const Value& value, Pass pass) {
  const auto* lowered = source<Lowered>(value);
  const auto* tiles = lowered != nullptr ? lowered->plan.target<InTiles>() : nullptr;
  return tiles != nullptr && tiles->asked.pass == pass ? &tiles->asked : nullptr;
}

// In training, a GELU's input is read again by its gradient, so the compiler leaves it outside the convolution. But a
// depthwise convolution is cheaper to do twice than to store: both the GELU and its gradient become epilogues.
Tensors absorb_gelu(const Node& node, const Tensors& inputs) {
  const auto* op = node.as<Pointwise>();
  if (op == nullptr) return {};
  const auto* slope = op->is("multiply") ? source<Pointwise>(inputs[1]) : nullptr;
  const bool is_gradient = slope != nullptr && slope->is("gelu_slope") && inputs[0].spec() == inputs[1].spec();
  if (!is_gradient && !op->is("gelu")) return {};
  const Tensor convolved = is_gradient ? operands_of(inputs[1])[0] : inputs[0];
  const ConvProblem* bare = tiled(convolved.value(), Pass::forward);
  if (bare == nullptr || bare->epilogue != Epilogue{.bias = bare->epilogue.bias}) return {};

  Tensors operands = operands_of(convolved);
  if (is_gradient) operands.push_back(inputs[0]);
  auto extended = std::make_shared<Lowered>(*source<Lowered>(convolved));
  *extended->settings += is_gradient ? " gelu_gradient" : " gelu";
  extended->plan =
      InTiles{{Pass::forward, bare->geometry, {bare->epilogue.bias, is_gradient, Activation::gelu}, is_gradient}};
  return apply_all(extended, operands);
}

// The input gradient that can be computed along with this weight gradient, and so before its time.
Node* partner_of(Node& weight_grad, const Graph& graph) {
  const ConvProblem* problem = tiled(weight_grad.output(), Pass::weight_grad);
  if (problem == nullptr) return nullptr;
  const ConvGeometry& sizes = problem->geometry;
  if (sizes.taps() != 9 || sizes.padding != sizes.dilation) return nullptr;
  const auto is_ready = [&](const Value& input) { return input.node->id < weight_grad.id; };
  for (Node* node : graph.nodes) {
    const ConvProblem* other = node->id > weight_grad.id ? tiled(node->output(), Pass::input_grad) : nullptr;
    if (other != nullptr && node->inputs[0] == weight_grad.inputs[1] &&
        to_string(other->geometry) == to_string(sizes) &&
        std::all_of(node->inputs.begin(), node->inputs.end(), is_ready)) {
      return node;
    }
  }
  return nullptr;
}

// From an input gradient's operands and the forward pass's image, to the input gradient, and parts of three sums: the
// weight's gradient, and for each channel the incoming and the outgoing gradient.
Tensors all_gradients(const Hardware& hardware, Node& input_grad, const Tensors& operands) {
  const ConvProblem problem = as_computed(*tiled(input_grad.output(), Pass::input_grad));
  const Tiling tiling(problem.geometry, 2, 2, 4);
  const ReductionLayout layout = tiling.in_parts(hardware);
  const auto parts = [&](int64_t each) {
    return TensorSpec{{layout.splits, problem.geometry.in_channels * each}, DType::float32, operands[0].device()};
  };
  auto joined = std::make_shared<Lowered>(*input_grad.as<Lowered>());
  joined->label = "conv2d_grads";
  joined->outputs = {input_grad.outputs[0], parts(9), parts(1), parts(1)};
  joined->cost *= 2;
  joined->plan = [=](Planner& /*planner*/, const Step& step) {
    return tiling.describe(specialize(step, "depthwise.cuh", "depthwise_grads", problem)).reducing_in_parts(layout);
  };
  return apply_all(joined, operands);
}

// The image whose channels `node` sums in float32, as a bias's gradient does.
Value summed_image(const Node& node) {
  const auto* reduce = node.as<Reduce>();
  if (!reduce || reduce->reduction != Reduction::sum || reduce->axes != Axes{0, 1, 2}) return {};
  if (node.outputs[0].dtype != DType::float32) return {};
  const auto* widening = source<Pointwise>(node.inputs[0]);
  return widening && widening->is("cast") ? node.inputs[0].node->inputs[0] : node.inputs[0];
}

// Apart, the gradients of the input, the weight and the bias each read the same large image.
Graph join_gradients(const Hardware& hardware, const Graph& graph) {
  std::unordered_map<const Node*, Tensor> done_early;
  std::unordered_map<Value, Tensor> channel_parts;
  Rewriter rewriter;
  return rewriter.run(graph, [&](const Node& node, const Tensors& inputs) -> Tensors {
    if (done_early.contains(&node)) return {done_early.at(&node)};
    if (const auto parts = channel_parts.find(summed_image(node)); parts != channel_parts.end())
      return {sum_of_parts(parts->second, node.outputs[0])};
    Node* input_grad = partner_of(const_cast<Node&>(node), graph);
    if (input_grad == nullptr || done_early.contains(input_grad)) return {};
    Tensors operands;
    for (const Value& input : input_grad->inputs) operands.push_back(rewriter.rebuilt(input));
    operands.push_back(inputs[0]);
    const Tensors results = all_gradients(hardware, *input_grad, operands);
    done_early[input_grad] = results[0];
    channel_parts[node.inputs[1]] = results[2];
    channel_parts[input_grad->output()] = results[3];
    return {sum_of_parts(results[1], node.outputs[0])};
  });
}

}  // namespace

Tensors lower_depthwise(const Primitive& original, const ConvProblem& problem, const Tensors& inputs) {
  const ConvGeometry& sizes = problem.geometry;
  const bool can_turn = sizes.stride == 1 && sizes.kernel_height == sizes.kernel_width;
  if (!sizes.is_depthwise() || sizes.taps() > 49 || (problem.pass == Pass::input_grad && !can_turn)) return {};
  Tensors operands = inputs;
  if (problem.pass != Pass::weight_grad) operands[1] = taps_by_channels(inputs[1], inputs[0].dtype());
  return Lowered::of(original, inputs, operands, original.infer(specs_of(inputs)), InTiles{problem});
}

Graph join_depthwise(const Hardware& hardware, const Graph& graph) {
  return join_gradients(hardware, Rewriter().run(graph, absorb_gelu));
}

}  // namespace fovea::cuda
