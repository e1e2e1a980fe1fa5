// PVTv2's weights circulate under three namings. This turns the authors' and transformers' into timm's.

#include "fovea/models/pvt.h"

namespace fovea {
namespace {

std::string timm_name(std::string name) {
  const auto replace_start = [&](const std::string& from, const std::string& to) {
    if (name.starts_with(from)) name.replace(0, from.size(), to);
  };
  replace_start("pvt_v2.", "");
  for (int i = 0; i < 4; ++i) {
    const std::string stage = fmt::format("stages.{}.", i);
    const std::string embedding = i == 0 ? "patch_embed." : stage + "downsample.";
    replace_start(fmt::format("patch_embed{}.", i + 1), embedding);
    replace_start(fmt::format("block{}.", i + 1), stage + "blocks.");
    replace_start(fmt::format("norm{}.", i + 1), stage + "norm.");
    replace_start(fmt::format("encoder.layers.{}.patch_embedding.", i), embedding);
    replace_start(fmt::format("encoder.layers.{}.", i), stage);
  }
  const std::pair<std::string_view, std::string_view> parts[] = {
      {".dwconv.dwconv.", ".dwconv."}, {".layer_norm.", ".norm."}, {".layer_norm_1.", ".norm1."},
      {".layer_norm_2.", ".norm2."},   {".attention.", ".attn."},  {".query.", ".q."},
      {".spatial_reduction.", ".sr."}, {".dense1.", ".fc1."},      {".dense2.", ".fc2."}};
  for (const auto& [from, to] : parts) {
    if (const size_t at = name.find(from); at != std::string::npos) name.replace(at, from.size(), to);
  }
  return name;
}

// What cannot be joined stays, and loading then lists it.
void join_keys_and_values(StoredTensors& tensors) {
  constexpr std::string_view kKey = ".attn.key.";
  for (const auto& [name, keys] : StoredTensors(tensors)) {
    const size_t at = name.find(kKey);
    if (at == std::string::npos) continue;
    const auto values = tensors.find(std::string(name).replace(at, kKey.size(), ".attn.value."));
    const std::string joined = std::string(name).replace(at, kKey.size(), ".attn.kv.");
    if (values == tensors.end() || values->second.type != keys.type || values->second.shape != keys.shape ||
        keys.shape.rank() == 0 || keys.bytes.empty() || tensors.contains(joined)) {
      continue;
    }
    tensors[joined] = StoredTensor::owning(keys.type, keys.shape.with(0, 2 * keys.shape[0]),
                                           std::string(keys.bytes).append(values->second.bytes));
    tensors.erase(values);
    tensors.erase(name);
  }
}

}  // namespace

StoredTensors PvtV2::adopt(StoredTensors tensors) const {
  tensors = renamed(Backbone::adopt(std::move(tensors)), timm_name);
  join_keys_and_values(tensors);
  return tensors;
}

}  // namespace fovea
