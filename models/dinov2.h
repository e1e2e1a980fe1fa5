#pragma once

#include "fovea/models/backbone.h"
#include "fovea/models/blocks.h"

// DINOv2 (Oquab et al., 2023): a plain vision transformer, pretrained without labels.

namespace fovea {

// DINOv2's LayerScale: a learnt factor for each channel of a residual branch.
class LayerScale final : public Module {
 public:
  LayerScale(const ModulePath& at, int64_t width);

  // gamma * last(x). The factors go into the weights, where a frozen network pays for them only once.
  Tensor scaled(const Linear& last, const Tensor& x) const;

 private:
  Tensor gamma_;
};

class VitBlock final : public Layer {
 public:
  VitBlock(const ModulePath& at, int64_t width);

 private:
  Tensor forward(const Tensor& x) const override;

  LayerNorm norm1_;
  Linear qkv_, proj_;
  LayerScale ls1_;
  LayerNorm norm2_;
  Linear fc1_, fc2_;
  LayerScale ls2_;
};

// Makes five levels of a transformer's one scale. A small stem on the image supplies the edges, which patches blur.
class Neck final : public Module {
 public:
  static inline const std::vector<int64_t> kWidths = {32, 64, 128, 320, 512};

  Neck(const ModulePath& at, int64_t token_width);

  // `tokens` is a map at stride 16.
  Tensors operator()(const Tensor& image, const Tensor& tokens) const;

 private:
  ConvBnRelu half_, quarter_;
  std::vector<ConvBnRelu> levels_;
};

// The neck has no pretrained weights, so it lies beside the backbone's path, as "neck": it is trained even where the
// backbone is frozen.
class DinoV2 final : public Backbone {
 public:
  DinoV2(const ModulePath& at, int64_t width);

  // Takes transformers' names as well as timm's.
  StoredTensors adopt(StoredTensors tensors) const override;

 private:
  Tensors forward(const Tensor& image) const override;
  // The class token and then the patches', [N, 1 + rows * columns, width].
  Tensor embed(const Tensor& image, int64_t rows, int64_t columns) const;

  Tensor cls_token_, pos_embed_;
  Conv2d patch_embed_;
  std::vector<VitBlock> blocks_;
  LayerNorm norm_;
  Neck neck_;
};

}  // namespace fovea
