#include "fovea/models/export.h"

#include "fovea/io/onnx.h"
#include "fovea/ops/pointwise.h"

namespace fovea {

void export_network(const std::filesystem::path& path, const Network& network, int size, const Metadata& metadata,
                    bool with_logits) {
  const ForwardPass inference;
  const auto maps = [&](const Tensors& image) {
    const Tensor logits = network(image[0])[0];
    return with_logits ? Tensors{sigmoid(logits), logits} : Tensors{sigmoid(logits)};
  };
  std::vector<std::string> outputs = {"saliency"};
  if (with_logits) outputs.emplace_back("logits");
  export_onnx(path, {OnnxInput{"image", {-1, size, size, 3}}}, outputs, maps, metadata);
}

}  // namespace fovea
