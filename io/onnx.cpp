#include "fovea/io/onnx.h"

#include <cmath>

#include "fovea/io/onnx_exporter.h"
#include "fovea/io/state.h"
#include "fovea/ops/checks.h"
#include "fovea/ops/ops.h"

namespace fovea {
namespace {

const Axes kToChannelsFirst = {0, 3, 1, 2}, kToChannelsLast = {0, 2, 3, 1};

Shape declared(Shape shape) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (OnnxExporter::grows(shape[axis]) && shape[axis] != OnnxExporter::kBatch) {
      fail("ONNX export: an output's size may not be a multiple of the batch's");
    }
    if (shape[axis] == OnnxExporter::kBatch) shape[axis] = -1;
  }
  return channels_first(shape);
}

}  // namespace

void OnnxExporter::refuse(const Node& node, const char* reason) {
  fail("ONNX export: {}{}{} {}", node.primitive->name(), *node.scope != 0 ? " in " : "", node.scope, reason);
}

void OnnxExporter::add_input(const std::string& name, const Tensor& input) {
  const Shape shape = declared(input.shape());
  graph.add_input(name, shape, input.dtype());
  varying_[input.value()] = name;
  seen_.insert(input.value().node);
  const int64_t axis = std::find(shape.begin(), shape.end(), -1) - shape.begin();
  if (axis == shape.rank() || !batch_size_.empty()) return;
  // OpenCV 4 does not know the attributes with which Shape could cut its own result.
  batch_size_ = graph.add("Gather", {graph.add("Shape", {name}), graph.integers({axis})}, {{"axis", int64_t{0}}});
}

void OnnxExporter::add_output(const std::string& name, const Tensor& output) {
  graph.add_output(name, convert(output), declared(output.shape()), output.dtype());
}

std::string OnnxExporter::convert(const Tensor& x) {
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

OnnxExporter::Names OnnxExporter::convert_all(const Tensors& tensors) {
  return mapped(tensors, [&](const Tensor& x) { return convert(x); });
}

bool OnnxExporter::varies(const Node& node) const {
  return std::ranges::any_of(node.inputs, [&](const Value& x) { return varying_.contains(x); }) ||
         (node.primitive && grows(node.outputs[0].shape));
}

OnnxExporter::Names OnnxExporter::convert_node(const Node& node) {
  if (const auto* own = node.as<OnnxRule>()) return own->to_onnx(graph, convert_all(node.input_tensors()));
  if (std::string name = apply_onnx_rule(*this, node); !name.empty()) return {name};
  const Tensors outputs = node.primitive->definition(node.input_tensors());
  if (outputs.empty()) refuse(node, "has neither an ONNX rule nor a definition");
  return convert_all(outputs);
}

std::string OnnxExporter::aligned(const Tensor& x, int rank) {
  if (x.rank() == rank || x.rank() == 0 || rank < 4) return convert(x);
  Shape shape;
  while (shape.rank() + x.rank() < rank) shape.push_back(1);
  for (const int64_t size : x.shape()) shape.push_back(size);
  return convert(reshape(x, shape));
}

std::string OnnxExporter::plain(const Tensor& x) {
  std::string name = convert(x);
  if (x.rank() != 4) return name;
  if (const auto found = plain_forms_.find(name); found != plain_forms_.end()) return found->second;
  return graph.add("Transpose", {name}, {{"perm", kToChannelsLast}});
}

std::string OnnxExporter::from_plain(const std::string& name, int rank) {
  if (rank != 4) return name;
  std::string turned = graph.add("Transpose", {name}, {{"perm", kToChannelsFirst}});
  plain_forms_[turned] = name;
  return turned;
}

std::string OnnxExporter::sizes(const Shape& shape) {
  if (!grows(shape)) return graph.integers(shape);
  Names parts;
  for (const int64_t size : shape) {
    parts.push_back(size == kBatch ? batch_size_
                    : grows(size)  ? graph.add("Mul", {batch_size_, graph.integers({size / kBatch})})
                                   : graph.integers({size}));
  }
  return graph.add("Concat", parts, {{"axis", int64_t{0}}});
}

void export_onnx(const std::filesystem::path& path, const std::vector<OnnxInput>& inputs,
                 const std::vector<std::string>& output_names, const std::function<Tensors(const Tensors&)>& function,
                 const Metadata& metadata) {
  OnnxExporter exporter;
  Tensors placeholders;
  for (const OnnxInput& input : inputs) {
    Shape shape;
    for (const int64_t size : input.shape) shape.push_back(size == -1 ? OnnxExporter::kBatch : size);
    exporter.add_input(input.name, placeholders.emplace_back(make_leaf({shape, input.dtype})));
  }
  const Tensors outputs = function(placeholders);
  if (outputs.size() != output_names.size()) {
    fail("ONNX export: {} outputs came with {} names", outputs.size(), output_names.size());
  }
  for (size_t i = 0; i < outputs.size(); ++i) exporter.add_output(output_names[i], outputs[i]);
  exporter.graph.save(path, metadata);
}

void export_onnx(const std::filesystem::path& path, const std::function<Tensor(const Tensor&)>& function,
                 const Shape& sample_shape) {
  const auto of_first = [&](const Tensors& inputs) { return Tensors{function(inputs[0])}; };
  export_onnx(path, {OnnxInput{"input", replace_axes(sample_shape, 0, 0, {-1})}}, {"output"}, of_first);
}

}  // namespace fovea
