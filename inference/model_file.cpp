#include "fovea/inference/model_file.h"

#include "fovea/base/text.h"
#include "fovea/compiler/backend.h"
#include "fovea/inference/compact_model.h"

namespace fovea {

constexpr const char* kVersionKey = "fovea_format";

Settings ModelSpec::settings() {
  return {
      {"model", &config.model, networks().names("|"), "The network"},
      {"backbone", &config.backbone, "NAME",
       "By default pvt_v2_b2 for PASNet and resnext101_32x8d for PAANet. One of " + backbones().names(", ")},
      {"size", &size, "N", "The side that photos are resized to, a multiple of 32", 1, kMaxImageSize},
      {"asfm", &config.asfm, "", "PASNet's semantic fusion modules"},
      {"srm", &config.srm, "", "PASNet's self-refinement module"},
      {"dlrb", &config.dlrb, "", "PASNet's dense decoder blocks"},
      {"drop-path", &config.drop_path, "P", "PASNet's drop-path rate, in PVTv2's last block", 0, 1},
      {"order", &config.order, "N", "PAANet's order of feature extraction", 1, kMaxOrder},
      {"freeze", &config.frozen, "", "PAANet's frozen backbone"},
      {"stem-stride", &config.stem_stride, "1|2", "The stride of PAANet's first convolution", 1, 2},
  };
}

void ModelSpec::validate() {
  check_values(settings());
  try {
    config.validate();
    validate_image_size(size);
    if (config.has_backbone()) config.backbone = config.backbone_info().name;
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
}

Metadata model_metadata(ModelSpec spec) {
  Metadata metadata{{kVersionKey, std::to_string(kFormatVersion)}};
  for (const Setting& setting : spec.settings()) {
    if (spec.config.model == kCustomModel && setting.name != "model" && setting.name != "size") continue;
    metadata[setting.name] = setting.text();
  }
  return metadata;
}

void check_format_version(const Safetensors& file) {
  const auto entry = file.metadata.find(kVersionKey);
  if (entry == file.metadata.end()) fail("{} was not written by Fovea: it has no format version", file.source);
  const int version = parse_integer<int>(entry->second).value_or(0);
  if (version < 1) fail("{} is damaged: its format version is '{}'", file.source, entry->second);
  if (version > kFormatVersion) {
    fail("{} has format version {}, but this Fovea reads only up to version {}: use a newer Fovea", file.source,
         version, kFormatVersion);
  }
}

Assignments saved_model_flags(const Safetensors& file) {
  if (!file.metadata.contains(kVersionKey)) return {};
  check_format_version(file);
  if (file.metadata.contains("data")) {
    fail("{} holds the state for --resume; the weights are in model.safetensors beside it", file.source);
  }
  for (const auto& [key, name] : file.metadata) {
    if (key == "model" && name == kCustomModel) {
      fail("{} holds a custom network, which only the program that defines it can load", file.source);
    }
    if ((key == "model" && !networks().contains(name)) ||
        (key == "backbone" && !name.empty() && !backbones().contains(name))) {
      fail("{} needs the {} \"{}\", which this program does not have: use the program that trained it", file.source,
           key, name);
    }
  }
  ModelSpec spec;
  try {
    if (!file.metadata.contains("model")) fail("it does not give model");
    apply_assignments(spec.settings(), stored_assignments(spec.settings(), file.metadata));
    spec.validate();
  } catch (const Error& error) {
    fail("the metadata of {} is damaged: {}", file.source, error.what());
  }
  return assignments_of(spec.settings());
}

void require_saved_flags(const Safetensors& file, ModelSpec spec, const std::set<std::string>& may_differ) {
  const Assignments saved = saved_model_flags(file);
  for (const Setting& setting : spec.settings()) {
    const std::string& name = setting.name;
    if (saved.empty() || may_differ.contains(name) || saved.at(name)[0] == setting.text()) continue;
    fail("{} was trained with {} = {}, not {}; it needs no model flags", file.source, name, saved.at(name)[0],
         setting.text());
  }
}

std::filesystem::path locate_model(const std::filesystem::path& path) {
  if (path == kReadyModel) return "/proc/self/exe";
  if (!std::filesystem::is_directory(path)) return path;
  const std::filesystem::path best = path / "best.safetensors";
  return std::filesystem::exists(best) ? best : path / "model.safetensors";
}

Safetensors read_model_file(const std::filesystem::path& path) {
  if (path == kReadyModel) return parse_safetensors(ready_model_bytes(), "the default model");
  return read_safetensors(locate_model(path));
}

Safetensors read_weights(const std::filesystem::path& path, const std::filesystem::path& backbone_file,
                         const Console& console) {
  Safetensors file = read_model_file(path);
  if (is_compact(file)) return with_backbone(std::move(file), backbone_file, console);
  if (!backbone_file.empty()) {
    fail<UsageError>("{} holds its own backbone, so it takes no --backbone-weights", file.source);
  }
  return file;
}

Settings LoadFlags::settings() {
  const Settings own = {{"backbone-weights", &backbone_weights, "FILE",
                         "The backbone of the default model, or of another compact file, in place of its download"}};
  return own + spec.settings();
}

Model load_model(const std::filesystem::path& path, Device device, const Assignments& flags, const Console& console) {
  LoadFlags asked;
  apply_assignments(asked.settings(), flags);
  const Safetensors file = read_weights(path, asked.backbone_weights, console);
  const Assignments saved = saved_model_flags(file);
  ModelSpec& spec = asked.spec;
  apply_assignments(asked.settings(), overlay(saved, flags));
  require_saved_flags(file, spec, {"size", "drop-path"});
  spec.validate();

  const DeviceScope on(device);
  const std::shared_ptr<const Network> network = make_network(spec.config);
  try {
    network->load(file);
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    if (!saved.empty()) throw;
    fail("{}\n  The file does not say which network it holds, and was read as {} on {}: give the right model flags",
         error.what(), spec.config.model, spec.config.backbone);
  }
  return {network, spec};
}

}  // namespace fovea
