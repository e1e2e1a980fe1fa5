#include "fovea/models/paanet.h"

#include "fovea/ops/ops.h"

namespace fovea {
namespace {

constexpr int kLevels = 5;
constexpr int64_t kWidth = 64;

}  // namespace

Preprocess::Preprocess(const ModulePath& at, int64_t in, int64_t out, bool upsample)
    : Layer(at),
      middle_(std::max(out / 4, kWidth)),
      inner_(at / "inner", upsample ? middle_ : in, middle_),
      out_(at / "out", middle_, out, k1x1) {
  if (upsample) up_.emplace(at / "up", in, middle_, Conv2dOptions{.kernel = 2, .stride = 2});
}

Fusion::Fusion(const ModulePath& at, int64_t maps)
    : Layer(at),
      weight_(parameter("weight", full({{1, 1, 1, maps}}, 1.0 / maps))),
      bias_(parameter("bias", zeros({1}))) {}

PaaNet::PaaNet(const ModulePath& at, const ModelConfig& config)
    : Network(at),
      backbone_(config.backbone_info().make(at / "backbone", {.stem_stride = config.stem_stride})),
      fuse_(at / "fuse", kLevels) {
  if (config.stem_stride != 2 && !config.backbone_info().has_stem_stride) {
    fail("the stem stride of {} cannot be changed", config.backbone_info().name);
  }
  if (config.frozen) backbone_->freeze();
  const std::vector<int64_t> widths(backbone_->widths().end() - kLevels, backbone_->widths().end());
  for (int i = 0; i < kLevels; ++i) {
    const bool has_coarser = i + 1 < kLevels;
    fp_.emplace_back(at / "fp" / i, widths[has_coarser ? i + 1 : i], widths[i], has_coarser);
    Sequential& orders = sfe_.emplace_back(at / "sfe" / i);
    orders.add<Sfem>(width_with_neighbours(widths, i), kWidth, 1);
    for (int order = 1; order < config.order; ++order) orders.add<Sfem>(kWidth, kWidth, 3);
    fa_.emplace_back(at / "fa" / i, kWidth);
  }
}

Tensors PaaNet::forward(const Tensor& image) const {
  Tensors maps = (*backbone_)(image);  // equation 1
  maps.erase(maps.begin(), maps.end() - kLevels);
  maps.back() = fp_.back()(maps.back());
  for (int i = kLevels - 2; i >= 0; --i) maps[i] = fp_[i](maps[i + 1]) + maps[i];  // equation 2

  Tensors logits;
  for (int i = 0; i < kLevels; ++i) {
    const Tensor saliency = sfe_[i](with_neighbours(maps, i));  // equation 3
    logits.push_back(resize_like(widen(fa_[i](saliency)), image));
  }
  logits.insert(logits.begin(), fuse_(concat(logits, 3)));  // equation 4
  return logits;
}

}  // namespace fovea
