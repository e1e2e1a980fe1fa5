#pragma once

#include "fovea/inference/model_file.h"

// A compact model file holds only what was trained. In place of its frozen backbone it gives the hub id and the
// SHA-256 of the file that the backbone came from.

namespace fovea {

// Writes `model` as a compact file, with its matrices and kernels in float16. `backbone_weights` is the file or hub id
// that it was trained with, or empty for the backbone's usual one. Fails if the backbone differs from those weights.
void save_compact_model(const std::filesystem::path& path, const Model& model, const std::string& backbone_weights = {},
                        const Console& console = {});

bool is_compact(const Safetensors& file);

// Adds the backbone's tensors to those of a compact file. They come from `backbone_file` if that is given, and
// otherwise from the hub's cache, into which they are downloaded on first use.
Safetensors with_backbone(Safetensors file, const std::filesystem::path& backbone_file, const Console& console);

}  // namespace fovea
