#include "fovea/compiler/passes.h"
#include "fovea/ops/view.h"

namespace fovea {

Graph lower(const Graph& graph, const Backend& backend, bool tuned_kernels) {
  constexpr int kDeepestDefinition = 32;
  const Primitive* replaced = nullptr;
  const auto rule = [&](const Node& node, const Tensors& inputs) -> Tensors {
    if (!node.primitive || is_fusible(node) || node.as<Reshape>()) return {};
    const Primitive& primitive = *node.primitive;
    Tensors outputs = tuned_kernels ? Tensors{} : primitive.definition(inputs);
    if (outputs.empty()) outputs = backend.lower(primitive, inputs);
    if (outputs.empty() && !backend.has_kernel(primitive, specs_of(inputs))) {
      outputs = primitive.definition(inputs);
      if (outputs.empty())
        fail("{} has neither a kernel for {} nor a definition", primitive.name(), node.outputs[0].device);
    }
    if (!outputs.empty()) replaced = &primitive;
    return outputs;
  };

  Graph current = graph;
  for (int round = 0;; ++round) {
    replaced = nullptr;
    Graph next = Rewriter().run(current, rule);
    if (!replaced) return next;
    if (round == kDeepestDefinition) fail("the definition of {} never ends: it uses the op itself", replaced->name());
    current = std::move(next);
  }
}

}  // namespace fovea
