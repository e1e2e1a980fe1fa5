#include "fovea/models/config.h"

#include "fovea/models/paanet.h"
#include "fovea/models/pasnet.h"

namespace fovea {

const BackboneInfo& ModelConfig::backbone_info() const {
  return find_backbone(!backbone.empty() ? backbone : model == "paanet" ? "resnext101_32x8d" : "pvt_v2_b2");
}

void ModelConfig::validate() const {
  if (model != "pasnet" && model != "paanet") fail("unknown model \"{}\"; choose pasnet or paanet", model);
  const BackboneInfo& info = backbone_info();
  if (model == "paanet" && info.family != BackboneFamily::resnet) {
    fail("paanet needs a ResNet or ResNeXt backbone, such as resnet50, not {}", info.name);
  }
  if (!(drop_path >= 0 && drop_path < 1)) fail("drop-path must be at least 0 and below 1, not {}", drop_path);
  if (order < 1 || order > kMaxOrder) fail("the order must be from 1 to {}, not {}", kMaxOrder, order);
  if (stem_stride != 1 && stem_stride != 2) fail("the stem stride must be 1 or 2, not {}", stem_stride);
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
  if (config.model == "paanet") return std::make_unique<PaaNet>(ModulePath(seed), config);
  return std::make_unique<PasNet>(ModulePath(seed), config);
}

}  // namespace fovea
