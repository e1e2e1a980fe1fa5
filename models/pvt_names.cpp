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
  return replaced(name, {{".dwconv.dwconv.", ".dwconv."},
                         {".layer_norm.", ".norm."},
                         {".layer_norm_1.", ".norm1."},
                         {".layer_norm_2.", ".norm2."},
                         {".attention.", ".attn."},
                         {".query.", ".q."},
                         {".spatial_reduction.", ".sr."},
                         {".dense1.", ".fc1."},
                         {".dense2.", ".fc2."}});
}

}  // namespace

StoredTensors PvtV2::adopt(StoredTensors tensors) const {
  tensors = renamed(Backbone::adopt(std::move(tensors)), timm_name);
  join_stored(tensors, {".attn.key.", ".attn.value."}, ".attn.kv.");
  return tensors;
}

}  // namespace fovea
