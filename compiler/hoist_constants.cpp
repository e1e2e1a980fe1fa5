#include <unordered_set>

#include "fovea/compiler/passes.h"
#include "fovea/ops/creation.h"
#include "fovea/ops/view.h"

namespace fovea {

SplitGraph hoist_constants(const Graph& graph, const Buffers& changing) {
  const std::unordered_set<std::shared_ptr<Buffer>> changed(changing.begin(), changing.end());
  std::unordered_set<const Node*> constant;
  for (const Node* node : graph.nodes) {
    const auto changes = [&](const auto& buffer) { return changed.contains(buffer); };
    const auto is_constant = [&](const Value& input) { return constant.contains(input.node.get()); };
    // A primitive that does not state its attributes may do more than compute, as an all-reduce does.
    const bool stays = node->evaluated()
                           ? std::ranges::none_of(node->buffers, changes)
                           : std::ranges::all_of(node->inputs, is_constant) && node->primitive->attributes();
    if (stays) constant.insert(node);
  }

  // Going backwards finds the last constants on each path. Those that cost nothing to redo are not stored.
  std::unordered_set<const Node*> read_by_rest, hoisted;
  for (const Tensor& output : graph.outputs) read_by_rest.insert(output.value().node.get());
  for (auto entry = graph.nodes.rbegin(); entry != graph.nodes.rend(); ++entry) {
    const Node& node = **entry;
    if (node.evaluated() || !read_by_rest.contains(&node)) continue;
    if (constant.contains(&node) && !node.as<Constant>() && !node.as<Reshape>() && !node.as<Broadcast>()) {
      hoisted.insert(&node);
    } else {
      for (const Value& input : node.inputs) read_by_rest.insert(input.node.get());
    }
  }

  Tensors values, leaves;
  Graph rest = Rewriter().run(graph, [&](const Node& node, const Tensors& /*inputs*/) {
    if (!hoisted.contains(&node)) return Tensors{};
    Tensors stored = mapped(node.outputs, stored_leaf);
    values = chained(std::move(values), const_cast<Node&>(node).output_tensors());
    leaves = chained(std::move(leaves), stored);
    return stored;
  });
  return {Graph(std::move(values)), mapped(leaves, Storage::of), std::move(rest)};
}

}  // namespace fovea
