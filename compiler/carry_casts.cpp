// A training step reads each weight as bfloat16, and ends by writing it as float32. Writing both then saves the next
// step a pass over the weights, which its first layers would have to wait for.

#include "fovea/compiler/passes.h"
#include "fovea/ops/pointwise.h"

namespace fovea {

SplitGraph carry_casts(const Graph& graph, const Buffers& destinations) {
  Tensors first_values, copies;
  std::vector<size_t> sources;  // positions among the outputs
  const Graph rest = Rewriter().run(graph, [&](const Node& node, const Tensors& inputs) -> Tensors {
    const auto* op = node.as<Pointwise>();
    if (!op || !op->is("cast") || op->dtype != DType::bfloat16) return {};
    const Value& state = behind_reshapes(inputs[0].value());
    if (!state.node->evaluated()) return {};
    const auto assigned = std::find(destinations.begin(), destinations.end(), state.node->buffers[state.output]);
    if (assigned == destinations.end()) return {};
    sources.push_back(assigned - destinations.begin());
    first_values.push_back(cast(inputs[0], op->dtype));
    return {copies.emplace_back(stored_leaf(node.outputs[0]))};
  });

  Tensors outputs = rest.outputs;
  for (const size_t source : sources) outputs.push_back(cast(rest.outputs[source], DType::bfloat16));
  return {Graph(std::move(first_values)), mapped(copies, Storage::of), Graph(std::move(outputs))};
}

}  // namespace fovea
