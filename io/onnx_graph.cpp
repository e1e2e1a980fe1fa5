#include "fovea/io/onnx_graph.h"

#ifdef FOVEA_ONNX

#include <onnx/onnx_pb.h>

#include "fovea/base/file.h"
#include "fovea/tensor/scope.h"

namespace fovea {
namespace {

constexpr int kOpset = 17, kIrVersion = 8;

onnx::TensorProto::DataType onnx_type(DType dtype) {
  if (is_floating(dtype)) return onnx::TensorProto::FLOAT;
  return dtype == DType::int32 ? onnx::TensorProto::INT32 : onnx::TensorProto::UINT8;
}

void drop_unused(onnx::GraphProto& graph) {
  std::unordered_set<std::string> used;
  for (const auto& output : graph.output()) used.insert(output.name());
  for (auto node = graph.node().rbegin(); node != graph.node().rend(); ++node) {
    if (used.contains(node->output(0))) used.insert(node->input().begin(), node->input().end());
  }
  const auto keep_used = [&](auto& list, const auto& name_of) {
    const auto is_unused = [&](const auto& item) { return !used.contains(name_of(item)); };
    list.erase(std::remove_if(list.begin(), list.end(), is_unused), list.end());
  };
  keep_used(*graph.mutable_node(), [](const onnx::NodeProto& node) { return node.output(0); });
  keep_used(*graph.mutable_initializer(), [](const onnx::TensorProto& constant) { return constant.name(); });
}

void describe(onnx::ValueInfoProto& info, const std::string& name, const Shape& shape, DType dtype) {
  info.set_name(name);
  auto& type = *info.mutable_type()->mutable_tensor_type();
  type.set_elem_type(onnx_type(dtype));
  auto& sizes = *type.mutable_shape();
  for (const int64_t size : shape)
    size < 0 ? sizes.add_dim()->set_dim_param("batch") : sizes.add_dim()->set_dim_value(size);
}

}  // namespace

struct OnnxGraph::Model {
  onnx::GraphProto& graph() { return *proto.mutable_graph(); }

  std::string new_name(const std::string& kind) { return fmt::format("{}/{}_{}", Scope::current(), kind, ++names); }

  std::string add_data(onnx::TensorProto::DataType type, const Shape& shape, const void* data, size_t bytes) {
    onnx::TensorProto& tensor = *graph().add_initializer();
    tensor.set_name(new_name("constant"));
    tensor.set_data_type(type);
    for (const int64_t size : shape) tensor.add_dims(size);
    tensor.mutable_raw_data()->assign(static_cast<const char*>(data), bytes);
    return tensor.name();
  }

  onnx::ModelProto proto;
  int names = 0;
};

OnnxGraph::OnnxGraph() : model_(std::make_shared<Model>()) {
  model_->proto.set_ir_version(kIrVersion);
  model_->proto.add_opset_import()->set_version(kOpset);
  model_->proto.set_producer_name("fovea");
  model_->graph().set_name("fovea");
}

std::string OnnxGraph::add(const std::string& op, const std::vector<std::string>& inputs,
                           const Attributes& attributes) {
  onnx::NodeProto& node = *model_->graph().add_node();
  node.set_op_type(op);
  node.set_name(model_->new_name(op));
  node.add_output(node.name());
  for (const std::string& input : inputs) node.add_input(input);
  for (const auto& [name, value] : attributes) {
    onnx::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(name);
    if (const auto* integer = std::get_if<int64_t>(&value)) {
      attribute.set_type(onnx::AttributeProto::INT);
      attribute.set_i(*integer);
    } else if (const auto* number = std::get_if<float>(&value)) {
      attribute.set_type(onnx::AttributeProto::FLOAT);
      attribute.set_f(*number);
    } else if (const auto* text = std::get_if<std::string>(&value)) {
      attribute.set_type(onnx::AttributeProto::STRING);
      attribute.set_s(*text);
    } else {
      attribute.set_type(onnx::AttributeProto::INTS);
      for (const int64_t item : std::get<Shape>(value)) attribute.add_ints(item);
    }
  }
  return node.name();
}

std::string OnnxGraph::cast(const std::string& value, DType dtype) {
  return add("Cast", {value}, {{"to", int64_t{onnx_type(dtype)}}});
}

std::string OnnxGraph::constant(const Tensor& values) {
  return visit_dtype(is_floating(values.dtype()) ? DType::float32 : values.dtype(), [&]<typename T>(T) {
    const std::vector<T> host = values.to_vector<T>();
    return model_->add_data(onnx_type(values.dtype()), values.shape(), host.data(), host.size() * sizeof(T));
  });
}

std::string OnnxGraph::integers(const Shape& values) {
  return model_->add_data(onnx::TensorProto::INT64, {values.rank()}, values.begin(), values.rank() * sizeof(int64_t));
}

void OnnxGraph::add_input(const std::string& name, const Shape& shape, DType dtype) {
  describe(*model_->graph().add_input(), name, shape, dtype);
}

void OnnxGraph::add_output(const std::string& name, const std::string& value, const Shape& shape, DType dtype) {
  add("Identity", {value});
  model_->graph().mutable_node()->rbegin()->set_output(0, name);
  describe(*model_->graph().add_output(), name, shape, dtype);
}

void OnnxGraph::save(const std::filesystem::path& path, const Metadata& metadata) {
  drop_unused(model_->graph());
  model_->proto.clear_metadata_props();
  for (const auto& [key, value] : metadata) {
    auto& entry = *model_->proto.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
  std::string bytes;
  if (!model_->proto.SerializeToString(&bytes)) fail("cannot write {}: an ONNX file holds at most 2 GB", path.string());
  write_file(path, bytes);
}

}  // namespace fovea

#else

namespace fovea {

OnnxGraph::OnnxGraph() {
  fail("this build cannot export: install libonnx-dev and libprotobuf-dev, and set FOVEA_ONNX");
}

// With no graph, none of these can be called.
std::string OnnxGraph::add(const std::string&, const std::vector<std::string>&, const Attributes&) { return {}; }
std::string OnnxGraph::cast(const std::string&, DType) { return {}; }
std::string OnnxGraph::constant(const Tensor&) { return {}; }
std::string OnnxGraph::integers(const Shape&) { return {}; }
void OnnxGraph::add_input(const std::string&, const Shape&, DType) {}
void OnnxGraph::add_output(const std::string&, const std::string&, const Shape&, DType) {}
void OnnxGraph::save(const std::filesystem::path&, const Metadata&) {}

}  // namespace fovea

#endif
