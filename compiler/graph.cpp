#include "fovea/compiler/graph.h"

#include <typeinfo>

#include "fovea/ops/ops.h"

namespace fovea {

Graph::Graph(Tensors results)
    : outputs(std::move(results)), nodes(ancestors(outputs, [](const Node& node) { return node.evaluated(); })) {}

std::vector<Node*> Graph::steps() const {
  std::vector<Node*> busy = nodes;
  std::erase_if(busy, [](const Node* node) { return node->evaluated() || node->as<Reshape>(); });
  return busy;
}

Tensors substitute(const Tensors& outputs, const Tensors& from, const Tensors& to) {
  Rewriter rewriter;
  for (size_t i = 0; i < from.size(); ++i) rewriter.replace(from[i].value(), to[i]);
  return rewriter.run(Graph(outputs)).outputs;
}

void Rewriter::replace(const Value& value, const Tensor& replacement) {
  replacements_.try_emplace(value.node.get(), value.node->output_tensors()).first->second[value.output] = replacement;
}

Graph Rewriter::run(const Graph& graph, const Rule& rule) {
  std::unordered_map<Value, int> old_readers;
  for (const Tensor& output : graph.outputs) ++old_readers[output.value()];
  for (Node* node : graph.nodes) {
    if (node->evaluated()) {
      replacements_.try_emplace(node, node->output_tensors());
    } else {
      for (const Value& input : node->inputs) ++old_readers[input];
    }
  }

  for (Node* node : graph.nodes) {
    if (replacements_.contains(node)) continue;
    const Tensors inputs = mapped(node->inputs, [&](const Value& input) { return rebuilt(input); });
    const Scope scope = Scope::resume(node->scope);
    Tensors outputs = rule ? rule(*node, inputs) : Tensors{};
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
    replacements_[node] = std::move(outputs);
  }
  readers_.clear();

  Tensors outputs = mapped(graph.outputs, [&](const Tensor& output) { return rebuilt(output.value()); });
  replacements_.clear();
  return Graph(std::move(outputs));
}

void StepRebuilder::add(PrimitivePtr primitive, const std::vector<Value>& inputs, const std::vector<Value>& outputs,
                        Scope::Label scope) {
  const Scope resumed = Scope::resume(scope);
  const Tensors operands = mapped(inputs, [&](const Value& input) { return look_up(input); });
  const Tensors results = apply_all(std::move(primitive), operands);
  for (size_t i = 0; i < outputs.size(); ++i) rebuilt_[outputs[i]] = results[i];
}

Graph StepRebuilder::finish(const Graph& old) const {
  return Graph(mapped(old.outputs, [&](const Tensor& output) { return look_up(output.value()); }));
}

Tensor StepRebuilder::look_up(const Value& value) const {
  const Value& owner = behind_reshapes(value);
  const Tensor tensor = owner.node->evaluated() ? Tensor(owner) : rebuilt_.at(owner);
  return owner == value ? tensor : reshape(tensor, value.spec().shape);
}

Tensor whole_of(const Tensors& parts, int axis) {
  int64_t covered = 0;
  for (const Tensor& part : parts) {
    const auto* slice = source<Slice>(part);
    if (!slice || slice->axis != axis || slice->step != 1 || slice->start != covered) return {};
    if (operands_of(part)[0].value() != operands_of(parts[0])[0].value()) return {};
    covered = slice->stop;
  }
  Tensor whole = operands_of(parts[0])[0];
  return whole.size(axis) == covered ? whole : Tensor();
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
