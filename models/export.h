#pragma once

#include "fovea/io/onnx.h"
#include "fovea/models/network.h"
#include "fovea/ops/pointwise.h"

namespace fovea {

// Writes an ONNX model from `image`, normalised float32 [N, 3, size, size], to `saliency`, [N, 1, size, size] in 0..1.
// With `with_logits`, a second output, `logits`, is that map before the sigmoid. The network lies on the default
// device.
inline void export_network(const std::filesystem::path& path, const Network& network, int size,
                           const Metadata& metadata = {}, bool with_logits = false) {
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
