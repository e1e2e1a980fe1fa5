#pragma once

#include <variant>

#include "fovea/io/safetensors.h"
#include "fovea/tensor/tensor.h"

namespace fovea {

// An ONNX graph being built, in opset 17. Values go by name.
class OnnxGraph {
 public:
  using Attributes = std::map<std::string, std::variant<int64_t, float, std::string, Shape>>;

  // In a build without FOVEA_ONNX, it fails saying so.
  OnnxGraph();

  // Adds a node with one output.
  std::string add(const std::string& op, const std::vector<std::string>& inputs, const Attributes& attributes = {});
  // Every floating type becomes float32, here and below.
  std::string cast(const std::string& value, DType dtype);
  // A copy, with its axes as they are.
  std::string constant(const Tensor& values);
  // A list of int64.
  std::string integers(const Shape& values);

  // A size of -1 is the batch size.
  void add_input(const std::string& name, const Shape& shape, DType dtype);
  void add_output(const std::string& name, const std::string& value, const Shape& shape, DType dtype);

  // Leaves out the nodes and constants that no output depends on.
  void save(const std::filesystem::path& path, const Metadata& metadata);

 private:
  struct Model;
  std::shared_ptr<Model> model_;
};

}  // namespace fovea
