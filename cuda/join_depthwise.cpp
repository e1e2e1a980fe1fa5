#include <algorithm>

#include "fovea/cuda/families.h"

namespace fovea::cuda {
namespace {

using Pass = ConvProblem::Pass;

// What computes `value`, if that is the given pass of a depthwise convolution.
const Depthwise* depthwise(const Value& value, Pass pass) {
  const auto* found = source<Depthwise>(value);
  return found != nullptr && found->problem.pass == pass ? found : nullptr;
}

// gelu(convolved) or, given `incoming`, its product with GELU's slope there. Empty unless one kernel can do it all.
Tensors with_gelu(const Tensor& convolved, const Tensor& incoming = {}) {
  const Depthwise* bare = depthwise(convolved.value(), Pass::forward);
  if (bare == nullptr || bare->problem.epilogue != Epilogue{.bias = bare->problem.epilogue.bias}) return {};
  const bool is_gradient = incoming.defined();
  Tensors operands = operands_of(convolved);
  if (is_gradient) operands.push_back(incoming);
  auto extended = std::make_shared<Depthwise>(*bare);
  *extended->settings += is_gradient ? " gelu_gradient" : " gelu";
  const Epilogue epilogue{bare->problem.epilogue.bias, is_gradient, Activation::gelu};
  extended->set_problem({Pass::forward, bare->problem.geometry, epilogue, is_gradient});
  return apply_all(extended, operands);
}

// In training, a GELU's input is read again by its gradient, so the compiler leaves it outside the convolution. But a
// depthwise convolution is cheaper to do twice than to store: both the GELU and its gradient become epilogues.
Tensors absorb_gelu(const Node& node, const Tensors& inputs) {
  const auto* op = node.as<Pointwise>();
  if (op != nullptr && op->is("gelu")) return with_gelu(inputs[0]);
  if (op == nullptr || !op->is("multiply") || inputs[0].spec() != inputs[1].spec()) return {};
  for (const int side : {0, 1}) {
    const auto* slope = source<Pointwise>(inputs[side]);
    if (slope == nullptr || !slope->is("gelu_slope")) continue;
    if (Tensors joined = with_gelu(operands_of(inputs[side])[0], inputs[1 - side]); !joined.empty()) return joined;
  }
  return {};
}

// Whether the two nodes are gradients of one convolution, which one kernel can compute together.
bool are_partners(Node& weight_grad, Node& input_grad) {
  const Depthwise* first = depthwise(weight_grad.output(), Pass::weight_grad);
  const Depthwise* second = first != nullptr ? depthwise(input_grad.output(), Pass::input_grad) : nullptr;
  return second != nullptr && second->has_joint_gradients() && input_grad.inputs[0] == weight_grad.inputs[1] &&
         to_string(first->problem.geometry) == to_string(second->problem.geometry);
}

// The image whose channels `node` sums in float32, as a bias's gradient does.
Value summed_image(const Node& node) {
  const auto* reduce = node.as<Reduce>();
  if (!reduce || reduce->reduction != Reduction::sum || reduce->axes != Axes{0, 1, 2}) return {};
  if (node.outputs[0].dtype != DType::float32) return {};
  const auto* widening = source<Pointwise>(node.inputs[0]);
  return widening && widening->is("cast") ? node.inputs[0].node->inputs[0] : node.inputs[0];
}

// Apart, the gradients of the input, the weight and the bias each read the same large image. The joint kernel takes the
// place of whichever of the first two comes first, if the other's operands are known by then.
Graph join_gradients(const Hardware& hardware, const Graph& graph) {
  std::vector<Node*> waiting;
  for (Node* node : graph.nodes) {
    if (source<Depthwise>(node->output())) waiting.push_back(node);
  }
  std::unordered_map<const Node*, Tensor> joined;
  std::unordered_map<Value, Tensor> channel_parts;
  Rewriter rewriter;
  const auto is_known = [&](const Value& value) { return rewriter.has_rebuilt(value); };
  const auto try_to_join = [&](Node& weight_grad, Node& input_grad) {
    if (joined.contains(&weight_grad) || joined.contains(&input_grad) || !are_partners(weight_grad, input_grad)) return;
    const std::vector<Value> values = chained(input_grad.inputs, {weight_grad.inputs[0]});
    if (!std::all_of(values.begin(), values.end(), is_known)) return;
    const Tensors operands = mapped(values, [&](const Value& value) { return rewriter.rebuilt(value); });
    const Tensors results = input_grad.as<Depthwise>()->all_gradients(hardware, operands);
    joined[&input_grad] = results[0];
    joined[&weight_grad] = sum_of_parts(results[1], weight_grad.outputs[0]);
    channel_parts[weight_grad.inputs[1]] = results[2];
    channel_parts[input_grad.output()] = results[3];
  };
  return rewriter.run(graph, [&](const Node& node, const Tensors& /*inputs*/) -> Tensors {
    if (const auto parts = channel_parts.find(summed_image(node)); parts != channel_parts.end()) {
      return {sum_of_parts(parts->second, node.outputs[0])};
    }
    if (!node.as<Depthwise>()) return {};
    Node& present = *waiting.front();
    waiting.erase(waiting.begin());
    for (Node* later : waiting) {
      try_to_join(present, *later);
      try_to_join(*later, present);
    }
    return joined.contains(&node) ? Tensors{joined.at(&node)} : Tensors{};
  });
}

}  // namespace

Graph join_depthwise(const Hardware& hardware, const Graph& graph) {
  const Graph joined = join_gradients(hardware, Rewriter().run(graph, absorb_gelu));
  Rewriter rewriter;
  return rewriter.run(joined, std::bind_front(join_mlp, hardware, std::cref(rewriter)));
}

}  // namespace fovea::cuda
