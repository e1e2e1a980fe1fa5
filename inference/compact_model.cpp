#include "fovea/inference/compact_model.h"

#include <Eigen/Core>

#include "fovea/base/file.h"
#include "fovea/io/hub.h"

namespace fovea {
namespace {

constexpr const char* kHubIdKey = "backbone_hub_id";
constexpr const char* kChecksumKey = "backbone_sha256";
constexpr const char* kPrefixKey = "backbone_prefix";  // what the backbone's tensors are named under

std::string checksum_of(const std::filesystem::path& path) { return sha256(MappedFile(path).bytes()); }

// Vectors stay float32: they take little room, and batch norm's variances span more than float16's range.
StoredTensor halved(const StoredTensor& stored) {
  if (stored.type != "F32" || stored.shape.rank() < 2) return stored;
  const Eigen::Map<const Eigen::ArrayXf> values(reinterpret_cast<const float*>(stored.bytes.data()),
                                                stored.shape.count());
  const Eigen::ArrayX<Eigen::half> halves = values.cast<Eigen::half>();
  if (!halves.allFinite()) return stored;
  return StoredTensor::owning("F16", stored.shape,
                              {reinterpret_cast<const char*>(halves.data()), stored.bytes.size() / 2});
}

bool same_backbone(const Model& model, const Safetensors& pretrained) {
  const DeviceScope on(Device::cpu());
  const std::unique_ptr<Network> fresh = make_network(model.spec.config);
  fresh->backbone()->load(pretrained);
  const NamedTensors own = model.network->backbone()->state(), theirs = fresh->backbone()->state();
  const auto values = [](const NamedTensor& named) { return named.tensor.to_vector(); };
  return std::ranges::equal(own, theirs, {}, values, values);
}

}  // namespace

void save_compact_model(const std::filesystem::path& path, const Model& model, const std::string& backbone_weights,
                        const Console& console) {
  const Backbone* backbone = model.network->backbone();
  if (backbone == nullptr || !backbone->parameters().empty()) {
    fail("only a model with a frozen backbone can be saved without it, and this {} has none", model.spec.config.model);
  }
  const std::string& usual_id = model.spec.config.backbone_info().hub_id;
  const std::string source = backbone_weights.empty() ? usual_id : backbone_weights;
  if (source.empty()) fail("give --backbone-weights the file that the backbone came from");
  const std::filesystem::path pretrained = locate_weights(source, HubOptions::from_environment(console));
  if (!same_backbone(model, read_safetensors(pretrained))) {
    fail("the model's backbone differs from {}; give --backbone-weights the weights that it was trained with", source);
  }

  const std::string prefix = backbone->path() + ".";
  NamedTensors trained = model.network->state();
  std::erase_if(trained, [&](const NamedTensor& named) { return named.name.starts_with(prefix); });
  StoredTensors tensors = Snapshot(trained).stored();
  for (auto& named : tensors) named.second = halved(named.second);
  Metadata metadata = model_metadata(model.spec);
  metadata[kHubIdKey] = pretrained == source ? usual_id : source;  // A local path would mean nothing to others.
  metadata[kChecksumKey] = checksum_of(pretrained);
  metadata[kPrefixKey] = prefix;
  write_safetensors(path, tensors, metadata);
}

bool is_compact(const Safetensors& file) { return file.metadata.contains(kChecksumKey); }

Safetensors with_backbone(Safetensors file, const std::filesystem::path& backbone_file, const Console& console) {
  const std::string hub_id = file.metadata[kHubIdKey], checksum = file.metadata[kChecksumKey];
  std::filesystem::path path = backbone_file;
  if (path.empty()) {
    try {
      if (hub_id.empty() || checksum.empty()) fail("it names no hub id or no checksum");
      path = fetch_weights(hub_id, HubOptions::from_environment(console), checksum);
    } catch (const Error& error) {
      fail("{} needs its backbone, but {}\n  Give --backbone-weights a copy of that file, whose SHA-256 is {}",
           file.source, error.what(), checksum);
    }
  } else if (const std::string found = checksum_of(path); found != checksum) {
    fail("{} is not the backbone that {} was trained on: its SHA-256 is {}, not {}", path.string(), file.source, found,
         checksum);
  }
  for (const auto& [name, tensor] : without_wrapper_prefixes(read_safetensors(path).tensors)) {
    file.tensors.emplace(file.metadata[kPrefixKey] + name, tensor);
  }
  return file;
}

}  // namespace fovea
