#pragma once

#include "fovea/models/network.h"

namespace fovea {

// Writes an ONNX model from `image`, normalised float32 [N, 3, size, size], to `saliency`, [N, 1, size, size] in 0..1.
// With `with_logits`, a second output, `logits`, is that map before the sigmoid. The network lies on the default
// device.
void export_network(const std::filesystem::path& path, const Network& network, int size, const Metadata& metadata = {},
                    bool with_logits = false);

}  // namespace fovea
