#include "fovea/models/export.h"

#include "fovea/io/onnx.h"
#include "fovea/ops/pointwise.h"

namespace fovea {

void export_network(const std::filesystem::path& path, const Network& network, int size, const Metadata& metadata) {
  const ForwardPass inference;
  export_onnx(path, [&](const Tensor& image) { return sigmoid(network(image)[0]); }, {size, size, 3},
              {"image", "saliency", metadata});
}

}  // namespace fovea
