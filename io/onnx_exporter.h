#pragma once

// Walks a graph of tensors and builds its ONNX graph. onnx_rules.cpp says what each primitive becomes.
// A value of rank 4 is kept channels-first, as ONNX's image ops want it. Its "plain" form has Fovea's order of axes.

#include <cmath>
#include <unordered_map>

#include "fovea/io/onnx.h"
#include "fovea/io/state.h"
#include "fovea/ops/ops.h"
#include "fovea/tensor/node.h"

namespace fovea {

class OnnxExporter;

// The name of the node's output, or nothing if ONNX has no counterpart of its primitive.
std::string apply_onnx_rule(OnnxExporter& exporter, const Node& node);

class OnnxExporter {
 public:
  using Names = std::vector<std::string>;

  // The batch size of the trace: a large prime, so that the sizes that grow with the batch are known as its multiples.
  static constexpr int64_t kBatch = 1'000'003;
  static bool grows(int64_t size) { return size != 0 && size % kBatch == 0; }
  static bool grows(const Shape& shape) {
    return std::ranges::any_of(shape, [](int64_t size) { return grows(size); });
  }
  static int64_t onnx_axis(int64_t axis, int rank) { return rank == 4 ? Axes{0, 2, 3, 1}[axis] : axis; }

  [[noreturn]] static void refuse(const Node& node, const char* reason) {
    fail("ONNX export: {}{}{} {}", node.primitive->name(), *node.scope != 0 ? " in " : "", node.scope, reason);
  }

  void add_input(const std::string& name, const Tensor& input) {
    const Shape shape = declared(input.shape());
    graph.add_input(name, shape, input.dtype());
    varying_[input.value()] = name;
    seen_.insert(input.value().node);
    const int64_t axis = std::find(shape.begin(), shape.end(), -1) - shape.begin();
    if (axis == shape.rank() || !batch_size_.empty()) return;
    // OpenCV 4 does not know the attributes with which Shape could cut its own result.
    batch_size_ = graph.add("Gather", {graph.add("Shape", {name}), graph.integers({axis})}, {{"axis", int64_t{0}}});
  }

  void add_output(const std::string& name, const Tensor& output) {
    graph.add_output(name, convert(output), declared(output.shape()), output.dtype());
  }

  // The name of a tensor's value. It adds the nodes that vary with the inputs; all others become constants.
  std::string convert(const Tensor& x) {
    const auto is_seen = [&](const Node& node) { return seen_.contains(const_cast<Node&>(node).shared_from_this()); };
    for (Node* node : ancestors({x}, is_seen)) {
      if (const auto* number = node->as<Constant>();
          number && number->value != 0 && std::fmod(number->value, kBatch) == 0) {
        refuse(*node, "holds the size of the batch, which must stay open");
      }
      if (!seen_.insert(node->shared_from_this()).second || !varies(*node)) continue;
      const Scope scope = Scope::resume(node->scope);
      const Names names = convert_node(*node);
      if (names.size() != node->outputs.size()) refuse(*node, "gave the wrong number of outputs");
      for (size_t i = 0; i < names.size(); ++i) varying_[node->output(i)] = names[i];
    }
    if (const auto found = varying_.find(x.value()); found != varying_.end()) return found->second;
    if (grows(x.shape())) fail("ONNX export: a stored tensor, such as an `arange`, may not have the batch's size");
    std::string& name = constants_[x.value()];
    if (name.empty()) name = graph.constant(x.rank() == 4 ? permute(x, kToChannelsFirst) : x);
    return name;
  }

  Names convert_all(const Tensors& tensors) {
    return mapped(tensors, [&](const Tensor& x) { return convert(x); });
  }

  // As `convert`, but ready to broadcast against a value of `rank`.
  std::string aligned(const Tensor& x, int rank) {
    if (x.rank() == rank || x.rank() == 0 || rank < 4) return convert(x);
    Shape shape;
    while (shape.rank() + x.rank() < rank) shape.push_back(1);
    for (const int64_t size : x.shape()) shape.push_back(size);
    return convert(reshape(x, shape));
  }

  std::string plain(const Tensor& x) {
    std::string name = convert(x);
    if (x.rank() != 4) return name;
    if (const auto found = plain_forms_.find(name); found != plain_forms_.end()) return found->second;
    return graph.add("Transpose", {name}, {{"perm", kToChannelsLast}});
  }

  std::string from_plain(const std::string& name, int rank) {
    if (rank != 4) return name;
    std::string turned = graph.add("Transpose", {name}, {{"perm", kToChannelsFirst}});
    plain_forms_[turned] = name;
    return turned;
  }

  // Whether `plain` would need no Transpose.
  bool has_plain(const Tensor& x) { return plain_forms_.contains(convert(x)); }

  // A list of int64, computed from the batch size where it depends on it.
  std::string sizes(const Shape& shape) {
    if (!grows(shape)) return graph.integers(shape);
    Names parts;
    for (const int64_t size : shape) {
      parts.push_back(size == kBatch ? batch_size_
                      : grows(size)  ? graph.add("Mul", {batch_size_, graph.integers({size / kBatch})})
                                     : graph.integers({size}));
    }
    return graph.add("Concat", parts, {{"axis", int64_t{0}}});
  }

  OnnxGraph graph;

 private:
  static inline const Axes kToChannelsFirst = {0, 3, 1, 2}, kToChannelsLast = {0, 2, 3, 1};

  static Shape declared(Shape shape) {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (grows(shape[axis]) && shape[axis] != kBatch) {
        fail("ONNX export: an output's size may not be a multiple of the batch's");
      }
      if (shape[axis] == kBatch) shape[axis] = -1;
    }
    return channels_first(shape);
  }

  bool varies(const Node& node) const {
    return std::ranges::any_of(node.inputs, [&](const Value& x) { return varying_.contains(x); }) ||
           (node.primitive && grows(node.outputs[0].shape));
  }

  Names convert_node(const Node& node) {
    if (const auto* own = node.as<OnnxRule>()) return own->to_onnx(graph, convert_all(node.input_tensors()));
    if (std::string name = apply_onnx_rule(*this, node); !name.empty()) return {name};
    const Tensors outputs = node.primitive->definition(node.input_tensors());
    if (outputs.empty()) refuse(node, "has neither an ONNX rule nor a definition");
    return convert_all(outputs);
  }

  std::string batch_size_;
  std::unordered_set<std::shared_ptr<Node>> seen_;
  std::unordered_map<Value, std::string> varying_, constants_;
  std::unordered_map<std::string, std::string> plain_forms_;
};

}  // namespace fovea
