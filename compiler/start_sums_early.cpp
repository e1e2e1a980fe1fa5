#include <unordered_set>

#include "fovea/compiler/passes.h"
#include "fovea/ops/all_reduce.h"

namespace fovea {

Graph start_sums_early(const Graph& graph) {
  Graph moved = graph;
  std::vector<Node*>& nodes = moved.nodes;
  bool any_moved = false;
  for (auto sum = nodes.begin(); sum != nodes.end(); ++sum) {
    if ((*sum)->evaluated() || !(*sum)->as<BeginSum>()) continue;
    std::unordered_set<const Node*> inputs;
    for (const Value& input : (*sum)->inputs) inputs.insert(input.node.get());
    auto place = sum;
    while (!inputs.contains(*(place - 1))) --place;
    std::rotate(place, sum, sum + 1);
    any_moved = true;
  }
  // Building the graph anew makes this order its nodes' own.
  return any_moved ? Rewriter().run(moved) : moved;
}

}  // namespace fovea
