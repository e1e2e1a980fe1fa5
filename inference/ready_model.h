#pragma once

#include "fovea/io/safetensors.h"

namespace fovea {

// What --weights, --init and `load_model` call the model that comes with Fovea. docs/model-card.md describes it.
constexpr const char* kReadyModel = "default";

// Its compact file.
Safetensors ready_model_file();

}  // namespace fovea
