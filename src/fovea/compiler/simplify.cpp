#include "fovea/compiler/passes.h"
#include "fovea/ops/creation.h"
#include "fovea/ops/pointwise.h"
#include "fovea/ops/view.h"

namespace fovea {
namespace {

bool is_one(const Tensor& x) { return source<Constant>(x) && source<Constant>(x)->value == 1; }

// An earlier tensor that has the node's values, if there is one.
Tensor unchanged_input(const Node& node, const Tensors& inputs) {
  const TensorSpec& output = node.outputs[0];
  const auto fits = [&](const Tensor& x) { return x.spec() == output; };
  if (const auto* pointwise = node.as<Pointwise>()) {
    if (pointwise->is("multiply")) {
      for (const int i : {0, 1}) {
        if (is_one(inputs[1 - i]) && fits(inputs[i])) return inputs[i];
      }
    }
    if (!pointwise->is("cast")) return {};
    const auto* earlier = source<Pointwise>(inputs[0]);
    const bool undoes_widening = earlier && earlier->is("cast") && output.dtype == DType::bfloat16 &&
                                 is_floating(earlier->dtype) && fits(operands_of(inputs[0])[0]);
    if (undoes_widening) return operands_of(inputs[0])[0];
  } else if (node.as<Reshape>()) {
    if (Tensor owner = behind_reshapes(inputs[0].value()); fits(owner)) return owner;
  } else if (!node.as<Broadcast>() && !node.as<Slice>() && !node.as<Concat>()) {
    return {};
  }
  return fits(inputs[0]) ? inputs[0] : Tensor();
}

}  // namespace

Graph simplify(const Graph& graph) {
  std::unordered_map<std::string, Tensors> computed;
  return Rewriter().run(graph, [&](const Node& node, const Tensors& inputs) -> Tensors {
    if (const Tensor same = unchanged_input(node, inputs); same.defined()) return {same};
    if ((node.as<Reshape>() || node.as<StridedView>()) && source<Constant>(inputs[0])) {
      return {full(node.outputs[0], source<Constant>(inputs[0])->value)};
    }
    std::string key;
    if (!node.primitive || !append_signature(key, *node.primitive)) return {};
    for (const Tensor& input : inputs) {
      append_bytes(key, input.value().node->id);
      append_bytes(key, input.value().output);
    }
    Tensors& outputs = computed[key];
    if (outputs.empty()) outputs = apply_all(node.primitive, inputs);
    return outputs;
  });
}

}  // namespace fovea
