#pragma once

#include "fovea/models/config.h"
#include "fovea/models/losses.h"
#include "fovea/models/pasnet_modules.h"

namespace fovea {

// With ASFM, SRM and DLRB all switched off, it is the paper's baseline.
class PasNet final : public Network {
 public:
  PasNet(const ModulePath& at, const ModelConfig& config)
      : Network(at), backbone_(config.backbone_info().make(at / "backbone", {.drop_path = config.drop_path})) {
    std::vector<int64_t> widths(backbone_->widths().end() - 4, backbone_->widths().end());
    if (!in_paper_proportions(widths)) {
      for (int i = 0; i < 4; ++i) adapters_.emplace_back(at / "adapters" / i, widths[i], kPaperWidths[i], k1x1);
      widths.assign(kPaperWidths.begin(), kPaperWidths.end());
    }
    if (config.asfm) {
      asfm_.emplace(at / "asfm", widths[2], widths[3]);
      coarse_head_.emplace(at / "coarse_head", widths[3], 1, k1x1);
    }
    top_ = std::make_shared<ConvBnRelu>(at / "top", widths[3], widths[2], k1x1);
    for (int i = 0; i < 3; ++i) {
      const int64_t out = widths[std::max(i - 1, 0)];
      if (config.srm) srm_.emplace_back(at / "srm" / i, width_with_neighbours(widths, i), widths[i]);
      if (config.dlrb) {
        decoder_.push_back(std::make_shared<Dlrb>(at / "decoder" / i, widths[i], out));
      } else {
        decoder_.push_back(std::make_shared<ConvBnRelu>(at / "decoder" / i, widths[i], out));
      }
      heads_.emplace_back(at / "heads" / i, out, 1, k1x1);
    }
  }

  // Equations 17 and 18, on every map.
  Tensor loss(const Tensors& logits, const Tensor& mask) const override { return losses().at("bce-iou")(logits, mask); }

  const Backbone* backbone() const override { return backbone_.get(); }

 private:
  static constexpr std::array<int64_t, 4> kPaperWidths = {64, 128, 320, 512};

  // The decoder takes its widths from the backbone if they are the paper's, or those scaled by one factor.
  static bool in_paper_proportions(const std::vector<int64_t>& widths) {
    return std::equal(widths.begin(), widths.end(), kPaperWidths.begin(),
                      [&](int64_t width, int64_t paper) { return width * kPaperWidths[0] == paper * widths[0]; });
  }

  Tensors forward(const Tensor& image) const override {
    const Tensors pyramid = (*backbone_)(image);
    Tensors maps(pyramid.end() - 4, pyramid.end()), logits;
    for (size_t i = 0; i < adapters_.size(); ++i) maps[i] = adapters_[i](maps[i]);
    const auto supervise = [&](const Tensor& side) { logits.insert(logits.begin(), resize_like(widen(side), image)); };

    Tensor x = maps[3], coarse;
    if (asfm_) {
      x = (*asfm_)(maps[2], x);
      const Tensor side = (*coarse_head_)(x);
      supervise(side);
      coarse = sigmoid(side);  // equation 8
    }
    x = (*top_)(x);
    for (int i = 2; i >= 0; --i) {
      Tensor skip = srm_.empty() ? maps[i] : srm_[i](with_neighbours(maps, i));
      if (asfm_) skip = resize_like(coarse, skip) * skip + skip;  // equation 13
      x = (*decoder_[i])(skip + resize_like(x, skip));
      supervise(heads_[i](x));
    }
    return logits;
  }

  std::shared_ptr<Backbone> backbone_;
  std::vector<ConvBnRelu> adapters_;  // from the backbone's widths to the paper's, where they are needed
  std::optional<Asfm> asfm_;
  std::optional<Conv2d> coarse_head_;
  std::vector<Srm> srm_;
  LayerPtr top_;
  std::vector<LayerPtr> decoder_;
  std::vector<Conv2d> heads_;
};

}  // namespace fovea
