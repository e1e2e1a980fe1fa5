#include "fovea/compiler/graph.h"

#include <typeinfo>

#include "fovea/ops/creation.h"
#include "fovea/ops/pointwise.h"
#include "fovea/ops/reduce.h"
#include "fovea/ops/view.h"

namespace fovea {

Graph::Graph(Tensors results)
    : outputs(std::move(results)), nodes(ancestors(outputs, [](const Node& node) { return node.evaluated(); })) {}

Graph Rewriter::run(const Graph& graph, const Rule& rule) {
  std::unordered_map<Value, int> old_readers;
  for (const Tensor& output : graph.outputs) ++old_readers[output.value()];
  for (const Node* node : graph.nodes) {
    if (node->evaluated()) continue;
    for (const Value& input : node->inputs) ++old_readers[input];
  }

  std::unordered_map<const Node*, Tensors> replacements;
  const auto replaced = [&](const Value& value) { return replacements.at(value.node.get())[value.output]; };
  for (Node* node : graph.nodes) {
    Tensors& outputs = replacements[node];
    if (node->evaluated()) {
      outputs = node->output_tensors();
      continue;
    }
    Tensors inputs;
    for (const Value& input : node->inputs) inputs.push_back(replaced(input));
    const Scope scope = Scope::resume(node->scope);
    outputs = rule(*node, inputs);
    if (outputs.empty()) {
      if (!node->primitive) fail("a tensor that was made inside `compile` was used outside it");
      outputs = apply_all(node->primitive, inputs);
    }
    for (size_t i = 0; i < node->outputs.size(); ++i) {
      if (outputs.size() != node->outputs.size() || outputs[i].spec() != node->outputs[i]) {
        fail("{}: `infer` gives {} outputs and output {} as {}, but the ops that stand for it give {} and {}",
             node->primitive->name(), node->outputs.size(), i, node->outputs[i], outputs.size(), outputs[i].spec());
      }
      readers_[outputs[i].value()] += old_readers[node->output(i)];
    }
  }
  readers_.clear();

  Tensors outputs;
  for (const Tensor& output : graph.outputs) outputs.push_back(replaced(output.value()));
  return Graph(std::move(outputs));
}

const Value& behind_reshapes(const Value& value) {
  const Value* owner = &value;
  while (source<Reshape>(*owner)) owner = &owner->node->inputs[0];
  return *owner;
}

bool is_fusible(const Node& node) {
  return !node.evaluated() &&
         (node.as<Pointwise>() || node.as<Constant>() || node.as<Reduce>() || node.as<StridedView>());
}

bool append_signature(std::string& key, const Primitive& primitive) {
  const std::optional<std::string> attributes = primitive.attributes();
  if (!attributes) return false;
  append_bytes(key, reinterpret_cast<uintptr_t>(&typeid(primitive)));
  (key += primitive.name()) += '\0';
  (key += *attributes) += '\0';
  return true;
}

}  // namespace fovea
