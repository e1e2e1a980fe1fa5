#include "fovea/models/export.h"

#include "fovea/io/onnx.h"
#include "fovea/ops/pointwise.h"

namespace fovea {

void export_network(const std::filesystem::path& path, const Network& network, int size, const Metadata& metadata) {
  const ForwardPass inference;
  const auto maps = [&](const Tensors& image) {
    const Tensor logits = network(image[0])[0];
    return Tensors{sigmoid(logits), logits};
  };
  export_onnx(path, {OnnxInput{"image", {-1, size, size, 3}}}, {"saliency", "logits"}, maps, metadata);
}

}  // namespace fovea
