#pragma once

#include "fovea/models/config.h"
#include "fovea/models/pasnet_modules.h"

namespace fovea {

// With ASFM, SRM and DLRB all switched off, it is the paper's baseline.
class PasNet final : public Network {
 public:
  PasNet(const ModulePath& at, const ModelConfig& config);

  Tensor loss(const Tensors& logits, const Tensor& mask) const override;
  const Backbone* backbone() const override { return backbone_.get(); }

 private:
  Tensors forward(const Tensor& image) const override;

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
