#include "fovea/compiler/passes.h"
#include "fovea/ops/ops.h"

namespace fovea {
namespace {

bool is_all(const Tensor& x, double value) { return source<Constant>(x) && source<Constant>(x)->value == value; }

// The gradients of a tensor's slices are each padded with zeros, and then added.
Tensor sum_of_padded(const Tensor& a, const Tensor& b) {
  const Concat *first = source<Concat>(a), *second = source<Concat>(b);
  if (!first || !second || first->axis != second->axis) return {};
  Tensors parts = operands_of(a);
  const Tensors others = operands_of(b);
  if (specs_of(parts) != specs_of(others)) return {};
  for (size_t i = 0; i < parts.size(); ++i) {
    if (is_all(parts[i], 0)) {
      parts[i] = others[i];
    } else if (!is_all(others[i], 0)) {
      return {};
    }
  }
  return concat(parts, first->axis);
}

// A simpler tensor that has the node's values, if there is one.
Tensor unchanged_input(const Node& node, const Tensors& inputs) {
  const TensorSpec& output = node.outputs[0];
  const auto fits = [&](const Tensor& x) { return x.spec() == output; };
  if (const auto* pointwise = node.as<Pointwise>()) {
    if (pointwise->is("multiply")) {
      for (const int i : {0, 1}) {
        if (is_all(inputs[1 - i], 1) && fits(inputs[i])) return inputs[i];
      }
    }
    if (pointwise->is("add")) return sum_of_padded(inputs[0], inputs[1]);
    if (!pointwise->is("cast")) return {};
    const auto* earlier = source<Pointwise>(inputs[0]);
    const bool undoes_widening = earlier && earlier->is("cast") && output.dtype == DType::bfloat16 &&
                                 is_floating(earlier->dtype) && fits(operands_of(inputs[0])[0]);
    if (undoes_widening) return operands_of(inputs[0])[0];
  } else if (node.as<Reshape>()) {
    if (Tensor owner = behind_reshapes(inputs[0].value()); fits(owner)) return owner;
  } else if (const auto* joined = node.as<Concat>(); joined && inputs.size() > 1) {
    if (Tensor whole = whole_of(inputs, joined->axis); whole.defined()) return whole;
  } else if (const auto* part = node.as<Slice>(); !(part && part->step == 1) && !node.as<Broadcast>() && !joined) {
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
