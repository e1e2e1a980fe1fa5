#pragma once

#include <functional>
#include <unordered_map>

#include "fovea/tensor/node.h"

namespace fovea {

// What the passes work on: the nodes that some outputs depend on, back to the evaluated ones. Since nothing else is
// listed, dead nodes drop out by themselves.
struct Graph {
  explicit Graph(Tensors results);

  // The nodes that have work to do: those that are neither evaluated nor reshapes.
  std::vector<Node*> steps() const;

  Tensors outputs;
  std::vector<Node*> nodes;  // in the order in which they were made, which is the order in which they will run
};

using Buffers = std::vector<std::shared_ptr<Buffer>>;

// A leaf with a new buffer, whose contents are undefined.
inline Tensor stored_leaf(const TensorSpec& spec) { return make_leaf(spec, allocate(spec.device, spec.bytes())); }

// `outputs`, built anew with each of `from` replaced by its counterpart in `to`. `from` are placeholders or evaluated.
Tensors substitute(const Tensors& outputs, const Tensors& from, const Tensors& to);

// The primitive that computes `value`, if that is a P and has yet to run.
template <typename P>
const P* source(const Value& value) {
  return value.node->evaluated() ? nullptr : value.node->as<P>();
}
template <typename P>
const P* source(const Tensor& tensor) {
  return source<P>(tensor.value());
}

// Builds a graph anew, node by node. Evaluated nodes stay as they are.
class Rewriter {
 public:
  // Is given a node and its inputs in the new graph. Returns what replaces its outputs, or nothing to keep the op.
  using Rule = std::function<Tensors(const Node& node, const Tensors& inputs)>;

  // Before `run`: gives a placeholder or an evaluated value a replacement.
  void replace(const Value& value, const Tensor& replacement);
  Graph run(const Graph& graph, const Rule& rule = nullptr);

  // For a tensor of the new graph, during `run`: the primitive that made it, if that is a P and nothing but the
  // present node reads it. Such a node can be absorbed without computing anything twice.
  template <typename P>
  const P* sole_source(const Tensor& tensor) const {
    const auto entry = readers_.find(tensor.value());
    return entry == readers_.end() || entry->second <= 1 ? source<P>(tensor) : nullptr;
  }

  // During `run`: what has become of a value of the old graph that comes before the present node.
  Tensor rebuilt(const Value& value) const { return replacements_.at(value.node.get())[value.output]; }
  bool has_rebuilt(const Value& value) const { return replacements_.contains(value.node.get()); }

 private:
  std::unordered_map<const Node*, Tensors> replacements_;
  std::unordered_map<Value, int> readers_;
};

// Builds a graph anew from whole steps, which will run in the order in which they are added.
class StepRebuilder {
 public:
  // The values are the old graph's.
  void add(PrimitivePtr primitive, const std::vector<Value>& inputs, const std::vector<Value>& outputs,
           Scope::Label scope);
  Graph finish(const Graph& old) const;

 private:
  Tensor look_up(const Value& value) const;

  std::unordered_map<Value, Tensor> rebuilt_;
};

inline Tensors operands_of(const Tensor& tensor) { return tensor.value().node->input_tensors(); }

// The tensor of which `parts` are all the slices along `axis`, in order, if there is one.
Tensor whole_of(const Tensors& parts, int axis);

// A reshape shares its input's memory. This is the value that owns the memory of `value`.
const Value& behind_reshapes(const Value& value);

// Whether fusion turns the node into part of a loop, so that it needs no kernel of its own.
bool is_fusible(const Node& node);

// Appends what decides a node's outputs besides its inputs. False if its primitive does not say.
bool append_signature(std::string& key, const Primitive& primitive);

template <typename T>
void append_bytes(std::string& key, const T& value) {
  key.append(reinterpret_cast<const char*>(&value), sizeof(T));
}

}  // namespace fovea
