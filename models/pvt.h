#pragma once

#include <array>

#include "fovea/models/backbone.h"
#include "fovea/nn/layers.h"

// The Pyramid Vision Transformer, version 2 (Wang et al., 2022). Its tokens are an image's pixels, [N, H, W, C].

namespace fovea {

// One value for each stage.
struct PvtLayout {
  std::array<int, 4> depths;
  std::array<int, 4> widths = {64, 128, 320, 512};
  std::array<int, 4> heads = {1, 2, 5, 8};
  std::array<int, 4> reductions = {8, 4, 2, 1};
  std::array<int, 4> mlp_ratios = {8, 8, 4, 4};
  bool linear = false;  // keys and values come from 7 x 7 pooled tokens
};

class PatchEmbedding final : public Layer {
 public:
  PatchEmbedding(const ModulePath& at, int64_t in, int64_t out, int stride);

 private:
  Tensor forward(const Tensor& x) const override { return norm_(proj_(x)); }

  Conv2d proj_;
  LayerNorm norm_;
};

// Attention whose keys and values come from a smaller image.
class ReducedAttention final : public Layer {
 public:
  ReducedAttention(const ModulePath& at, const PvtLayout& layout, int stage);

 private:
  Tensor forward(const Tensor& x) const override;

  Linear q_, kv_, proj_;
  std::optional<Conv2d> sr_;
  std::optional<LayerNorm> norm_;
  int heads_;
  bool linear_;
};

class ConvMlp final : public Layer {
 public:
  ConvMlp(const ModulePath& at, int64_t width, int hidden, bool extra_relu);

 private:
  Tensor forward(const Tensor& x) const override;

  Linear fc1_;
  Conv2d dwconv_;
  Linear fc2_;
  bool extra_relu_;
};

class PvtBlock final : public Layer {
 public:
  PvtBlock(const ModulePath& at, const PvtLayout& layout, int stage, double drop_path);

 private:
  Tensor forward(const Tensor& x) const override;

  LayerNorm norm1_;
  ReducedAttention attn_;
  LayerNorm norm2_;
  ConvMlp mlp_;
  DropPath drop_path_;
};

class PvtStage final : public Layer {
 public:
  // `drop_path` is that of the whole network's last block; it rises linearly from zero in the first.
  PvtStage(const ModulePath& at, const PvtLayout& layout, int stage, double drop_path);

 private:
  Tensor forward(const Tensor& x) const override { return norm_(blocks_(downsample_ ? (*downsample_)(x) : x)); }

  std::optional<PatchEmbedding> downsample_;
  Sequential blocks_;
  LayerNorm norm_;
};

class PvtV2 final : public Backbone {
 public:
  PvtV2(const ModulePath& at, const PvtLayout& layout, double drop_path);

  // Takes the names that timm, the authors and transformers use.
  StoredTensors adopt(StoredTensors tensors) const override;

 private:
  Tensors forward(const Tensor& image) const override;

  PatchEmbedding patch_embed_;
  std::vector<PvtStage> stages_;
};

}  // namespace fovea
