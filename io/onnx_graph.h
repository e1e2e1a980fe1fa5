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
  // A float32 copy, with its axes as they are.
  std::string constant(const Tensor& values);
  std::string integers(const Shape& values);

  // Of float32 values. A size of -1 is the batch size.
  void add_input(const std::string& name, const Shape& shape);
  void add_output(const std::string& name, const std::string& value, const Shape& shape);

  void save(const std::filesystem::path& path, const Metadata& metadata);

 private:
  struct Model;
  std::shared_ptr<Model> model_;
};

}  // namespace fovea
