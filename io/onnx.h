#pragma once

#include "fovea/io/onnx_graph.h"

namespace fovea {

// Writes what `function` computes as a float32 ONNX model for any batch size. Its input is a batch of arrays of
// `sample_shape`, on the default device. Tensors of rank 4, [N, H, W, C] here, are [N, C, H, W] in the model.
// An op that has neither an ONNX rule nor a definition is refused by name.
void export_onnx(const std::filesystem::path& path, const std::function<Tensor(const Tensor&)>& function,
                 const Shape& sample_shape);

struct OnnxInput {
  std::string name;
  Shape shape;  // A size of -1 is the batch size, which stays open.
  DType dtype = DType::float32;
};

// The same for any inputs and outputs. Those of a floating type are float32 in the model; int32 and uint8 stay so.
void export_onnx(const std::filesystem::path& path, const std::vector<OnnxInput>& inputs,
                 const std::vector<std::string>& output_names, const std::function<Tensors(const Tensors&)>& function,
                 const Metadata& metadata = {});

// A primitive of your own that also derives from this exports as it says, instead of by its definition.
class OnnxRule {
 public:
  virtual ~OnnxRule() = default;

  // From the names of the inputs' values to those of the outputs'. Values of rank 4 are [N, C, H, W].
  virtual std::vector<std::string> to_onnx(OnnxGraph& graph, const std::vector<std::string>& inputs) const = 0;
};

}  // namespace fovea
