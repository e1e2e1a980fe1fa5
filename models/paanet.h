#pragma once

#include "fovea/models/blocks.h"
#include "fovea/models/config.h"

// Equation numbers are the paper's; docs/networks.md says how its gaps are filled.

namespace fovea {

// A feature-preprocessing (FP) module. The coarsest does not upsample.
class Preprocess final : public Layer {
 public:
  Preprocess(const ModulePath& at, int64_t in, int64_t out, bool upsample)
      : Layer(at),
        middle_(std::max<int64_t>(out / 4, 64)),
        inner_(at / "inner", upsample ? middle_ : in, middle_),
        out_(at / "out", middle_, out, k1x1) {
    if (upsample) up_.emplace(at / "up", in, middle_, Conv2dOptions{.kernel = 2, .stride = 2});
  }

 private:
  Tensor forward(const Tensor& x) const override { return out_(inner_(up_ ? (*up_)(x) : x)); }

  int64_t middle_;
  std::optional<ConvTranspose2d> up_;
  ConvBnPrelu inner_;
  Conv2d out_;
};

// One order of a saliency-feature-extraction (SFE) module.
class Sfem final : public Layer {
 public:
  Sfem(const ModulePath& at, int64_t in, int64_t width, int kernel)
      : Layer(at), embed_(at / "embed", in, width, {.kernel = kernel}), contrast_(at / "contrast", width) {}

 private:
  Tensor forward(const Tensor& x) const override { return contrast_(embed_(x)); }

  ConvBnPrelu embed_;
  Contrast contrast_;
};

// A feature-aggregation (FA) module, which ends in one map's logits.
class Aggregate final : public Layer {
 public:
  Aggregate(const ModulePath& at, int64_t width)
      : Layer(at), inner_(at / "inner", width, width), head_(at / "head", width, 1, k1x1) {}

 private:
  Tensor forward(const Tensor& x) const override { return head_(inner_(x)); }

  ConvBnPrelu inner_;
  Conv2d head_;
};

// A 1x1 convolution over several maps' logits that starts as their mean.
class Fusion final : public Layer {
 public:
  Fusion(const ModulePath& at, int64_t maps)
      : Layer(at),
        weight_(parameter("weight", full({{1, 1, 1, maps}}, 1.0 / maps))),
        bias_(parameter("bias", zeros({1}))) {}

 private:
  Tensor forward(const Tensor& x) const override { return conv2d(x, weight_, bias_); }

  Tensor weight_, bias_;
};

// Its loss, equations 5 and 6, is Network's own.
class PaaNet final : public Network {
 public:
  PaaNet(const ModulePath& at, const ModelConfig& config)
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

  const Backbone* backbone() const override { return backbone_.get(); }

 private:
  static constexpr int kLevels = 5;
  static constexpr int64_t kWidth = 64;

  Tensors forward(const Tensor& image) const override {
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

  std::shared_ptr<Backbone> backbone_;
  std::vector<Preprocess> fp_;
  std::vector<Sequential> sfe_;
  std::vector<Aggregate> fa_;
  Fusion fuse_;
};

}  // namespace fovea
