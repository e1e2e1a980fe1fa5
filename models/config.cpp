#include "fovea/models/config.h"

#include "fovea/models/paanet.h"
#include "fovea/models/pasnet.h"

namespace fovea {

Registry<NetworkInfo>& networks() {
  static Registry<NetworkInfo> table(
      "model",
      {
          {"pasnet", construct<PasNet>, "pvt_v2_b2", 4},
          {"paanet", construct<PaaNet>, "resnext101_32x8d", 5, {{"batch", "8"}, {"lr-step", "7"}, {"epochs", "10"}}},
      });
  return table;
}

bool ModelConfig::has_backbone() const { return !networks().at(model).backbone.empty(); }

const BackboneInfo& ModelConfig::backbone_info() const {
  if (!has_backbone()) fail("{} has no backbone", model);
  return backbones().at(backbone.empty() ? networks().at(model).backbone : backbone);
}

void ModelConfig::validate() const {
  if (!(drop_path >= 0 && drop_path < 1)) fail("drop-path must be at least 0 and below 1, not {}", drop_path);
  if (order < 1 || order > kMaxOrder) fail("the order must be from 1 to {}, not {}", kMaxOrder, order);
  if (stem_stride != 1 && stem_stride != 2) fail("the stem stride must be 1 or 2, not {}", stem_stride);
  if (!has_backbone() && backbone.empty()) return;
  const BackboneInfo& info = backbone_info();
  const NetworkInfo& network = networks().at(model);
  // Weights are lazy, so building a backbone to count its levels computes nothing.
  if (const int levels = info.make(ModulePath() / "backbone", {})->levels(); levels < network.levels) {
    fail("{} needs a backbone with {} levels, such as {}, but {} has {}", model, network.levels, network.backbone,
         info.name, levels);
  }
}

void validate_image_size(int64_t size) {
  constexpr int64_t kStride = 32;
  if (size > kMaxImageSize) fail("size {} is over the limit of {}", size, kMaxImageSize);
  if (size >= kStride && size % kStride == 0) return;
  const int64_t below = std::max(size / kStride * kStride, kStride);
  fail("the size must be a positive multiple of {}, and {} is not; the nearest are {} and {}", kStride, size, below,
       below + kStride);
}

std::unique_ptr<Network> make_network(const ModelConfig& config, uint64_t seed) {
  config.validate();
  return networks().at(config.model).make(ModulePath(seed), config);
}

}  // namespace fovea
