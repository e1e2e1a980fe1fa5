#pragma once

#include "fovea/compiler/fused.h"
#include "fovea/compiler/graph.h"
#include "fovea/ops/creation.h"
#include "fovea/ops/view.h"

namespace fovea {

// The shape that a fusible node's loop runs over.
inline const Shape& loop_space(const Node& node) {
  return (node.as<Reduce>() ? node.inputs[0].spec() : node.outputs[0]).shape;
}

// A primitive with the values that it is to be applied to.
struct Application {
  PrimitivePtr primitive;
  std::vector<Value> inputs;
};

// Builds one loop whose outputs are the `stored` nodes, all of one space. It loads the other nodes that `in_memory`
// accepts, and computes the rest.
class LoopBuilder {
 public:
  LoopBuilder(const std::vector<Node*>& stored, const std::function<bool(const Node&)>& in_memory)
      : stored_(stored), in_memory_(in_memory) {}

  Application build(DType compute_type) {
    loop_.compute_type = compute_type;
    loop_.space = loop_space(*stored_[0]);
    loop_.reduced.resize(loop_.space.rank());
    for (const Node* node : stored_) {
      if (const auto* reduce = node->as<Reduce>()) {
        for (const int64_t axis : reduce->axes) loop_.reduced[axis] = true;
        loop_.outputs.push_back({read(node->inputs[0]), reduce->reduction, node->outputs[0]});
      } else {
        loop_.outputs.push_back({compute(*node), std::nullopt, node->outputs[0]});
      }
    }
    merge_axes();
    return {std::make_shared<Fused>(std::move(loop_)), std::move(inputs_)};
  }

 private:
  using Instruction = Fused::Instruction;

  // The instruction that gives `value` to a reader. A stored value is rounded as it will be in memory, so that
  // readers here and elsewhere agree to the bit, which the gradient of a maximum relies on.
  int read(const Value& value) {
    const Node& node = *value.node;
    const TensorSpec& spec = value.spec();
    const bool is_stored_here = std::find(stored_.begin(), stored_.end(), &node) != stored_.end();
    if (!is_stored_here && in_memory_(node) && !source<Constant>(value)) {
      return load(value, {spec.shape, contiguous_strides(spec.shape)});
    }
    const int computed = compute(node);
    const auto* pointwise = node.as<Pointwise>();
    if (!pointwise || !(is_stored_here || pointwise->is("cast") || spec.dtype == DType::float32)) return computed;
    if (spec.dtype == loop_.compute_type) return computed;
    return emit({.kind = Instruction::Kind::apply,
                 .function = &scalar_function("cast"),
                 .operands = {computed},
                 .dtype = spec.dtype});
  }

  // Before rounding, which a store does anyway.
  int compute(const Node& node) {
    if (const auto known = computed_.find(&node); known != computed_.end()) return known->second;
    int result = 0;
    if (const auto* constant = node.as<Constant>()) {
      loop_.instructions.push_back({.kind = Instruction::Kind::constant, .constant = constant->value});
      result = static_cast<int>(loop_.instructions.size()) - 1;
    } else if (const auto* view = node.as<StridedView>()) {
      result = load(node.inputs[0], view->layout(node.inputs[0].spec().shape));
    } else {
      const auto& pointwise = *node.as<Pointwise>();
      Instruction instruction{
          .kind = Instruction::Kind::apply, .function = pointwise.function, .dtype = pointwise.dtype};
      for (const Value& input : node.inputs) instruction.operands.push_back(read(input));
      result = pointwise.is("cast") ? instruction.operands[0] : emit(instruction);
    }
    return computed_[&node] = result;
  }

  int load(const Value& value, const StridedLayout& layout) {
    return emit({.kind = Instruction::Kind::load,
                 .input = index_or_append(inputs_, value),
                 .offset = layout.offset,
                 .strides = broadcast_layout(layout, loop_.space).strides});
  }

  int emit(const Instruction& instruction) { return index_or_append(loop_.instructions, instruction); }

  // Fewer, longer axes make longer vectors and less index arithmetic.
  void merge_axes() {
    Shape space;
    std::vector<bool> reduced;
    std::vector<int> innermost;  // of the old axes that make up each new one
    for (int axis = 0; axis < loop_.space.rank(); ++axis) {
      const int64_t size = loop_.space[axis];
      if (size == 1) continue;
      const auto continues = [&](const Instruction& load) {
        return load.kind != Instruction::Kind::load || load.strides[innermost.back()] == load.strides[axis] * size;
      };
      if (!innermost.empty() && reduced.back() == loop_.reduced[axis] &&
          std::all_of(loop_.instructions.begin(), loop_.instructions.end(), continues)) {
        space[-1] *= size;
        innermost.back() = axis;
      } else {
        space.push_back(size);
        reduced.push_back(loop_.reduced[axis]);
        innermost.push_back(axis);
      }
    }
    for (Instruction& load : loop_.instructions) {
      if (load.kind != Instruction::Kind::load) continue;
      Strides strides;
      for (const int axis : innermost) strides.push_back(load.strides[axis]);
      load.strides = innermost.empty() ? Strides{1} : strides;
    }
    loop_.space = innermost.empty() ? Shape{1} : space;
    loop_.reduced = innermost.empty() ? std::vector{false} : reduced;
  }

  const std::vector<Node*>& stored_;
  const std::function<bool(const Node&)>& in_memory_;
  Fused loop_;
  std::vector<Value> inputs_;
  std::unordered_map<const Node*, int> computed_;
};

}  // namespace fovea
