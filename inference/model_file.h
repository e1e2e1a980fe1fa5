#pragma once

#include <filesystem>
#include <memory>

#include "fovea/base/console.h"
#include "fovea/base/settings.h"
#include "fovea/models/config.h"

// model.safetensors: a network's tensors, with metadata from which the network can be built.

namespace fovea {

// Of model files and of the resume state. docs/formats.md describes each version.
constexpr int kFormatVersion = 1;

// The `model` of a file that holds a network of the user's own.
constexpr const char* kCustomModel = "custom";

// What the model flags say.
struct ModelSpec {
  ModelConfig config;
  int size = 256;

  Settings settings();
  // Also fills in the paper's backbone if none is named. Throws a UsageError.
  void validate();
};

// With no `spec.config` but its `model` for a custom network.
Metadata model_metadata(ModelSpec spec);

// Fails if the metadata has no version, or a newer one than this build's.
void check_format_version(const Safetensors& file);

// The model flags that a file's metadata holds: none if it was saved from PyTorch. Fails if they are damaged.
Assignments saved_model_flags(const Safetensors& file);

struct Model {
  std::shared_ptr<const Network> network;
  ModelSpec spec;
};

// Of a model file, or of a run's folder, which stands for its best.safetensors or else its model.safetensors.
Safetensors read_weights(const std::filesystem::path& path);

// The file itself, or the hub's copy, downloaded if need be.
std::filesystem::path locate_backbone(const std::string& file_or_hub_id, const Console& console);

// A file saved from PyTorch needs `flags`. With any other they may only change the size.
Model load_model(const std::filesystem::path& path, Device device = default_device(), const Assignments& flags = {});

}  // namespace fovea
