#pragma once

#include <set>

#include "fovea/base/console.h"
#include "fovea/base/settings.h"
#include "fovea/models/config.h"

// model.safetensors: a network's tensors, with metadata from which the network can be built.

namespace fovea {

// Of model files and of the resume state. docs/formats.md describes each version.
constexpr int kFormatVersion = 2;

// The `model` of a file that holds a network of the user's own.
constexpr const char* kCustomModel = "custom";

// What --weights, --init and `load_model` call the model that comes with Fovea. docs/model-card.md describes it.
constexpr const char* kReadyModel = "default";
std::string_view ready_model_bytes();

// What the model flags say.
struct ModelSpec {
  ModelConfig config;
  int size = 256;

  Settings settings();
  // Also fills in the paper's backbone if none is named. Throws a UsageError.
  void validate();
};

// The format version and the model flags. Of those, a custom network has only "model" and "size".
Metadata model_metadata(ModelSpec spec);

// Fails if the metadata has no version, or a newer one than this build's.
void check_format_version(const Safetensors& file);

// The model flags that a file's metadata holds: none if it was saved from PyTorch. Fails if they are damaged.
Assignments saved_model_flags(const Safetensors& file);
// Fails if `spec` contradicts them. The tensors' shapes would not always show it: they fit any stem stride.
void require_saved_flags(const Safetensors& file, ModelSpec spec, const std::set<std::string>& may_differ);

struct Model {
  std::shared_ptr<const Network> network;
  ModelSpec spec;
};

// Below, `path` names a model file, a run's folder or kReadyModel. A folder stands for its best.safetensors if it has
// one, and otherwise for its model.safetensors.

// The file that holds the model. For kReadyModel that is the running program.
std::filesystem::path locate_model(const std::filesystem::path& path);

// The file as it is stored, which is enough for its metadata.
Safetensors read_model_file(const std::filesystem::path& path);

// All of a network's tensors. A compact file gets its backbone from `backbone_file`, or else from the hub. Any other
// file holds its own backbone, so giving one is an error.
Safetensors read_weights(const std::filesystem::path& path, const std::filesystem::path& backbone_file = {},
                         const Console& console = {});

// `flags` are those of `LoadFlags`. A file saved from PyTorch needs the model flags; with any other they may only
// change the size.
Model load_model(const std::filesystem::path& path = kReadyModel, Device device = default_device(),
                 const Assignments& flags = {}, const Console& console = {});

// The flags of the executables that load a model.
struct LoadFlags {
  ModelSpec spec;
  std::filesystem::path backbone_weights;

  Settings settings();
};

}  // namespace fovea
