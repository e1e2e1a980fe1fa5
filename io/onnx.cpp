#include "fovea/io/onnx.h"

#include "fovea/io/onnx_exporter.h"
#include "fovea/ops/checks.h"

namespace fovea {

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
