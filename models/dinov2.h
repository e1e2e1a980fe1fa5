#pragma once

#include "fovea/models/backbone.h"
#include "fovea/models/blocks.h"

// DINOv2 (Oquab et al., 2023): a plain vision transformer, pretrained without labels.

namespace fovea {

constexpr double kDinoEpsilon = 1e-6;

// DINOv2's LayerScale: a learnt factor for each channel of a residual branch.
class LayerScale final : public Module {
 public:
  LayerScale(const ModulePath& at, int64_t width) : Module(at), gamma_(parameter("gamma", full({{width}}, 1e-5))) {}

  // gamma * last(x). The factors go into the weights, where a frozen network pays for them only once.
  Tensor scaled(const Linear& last, const Tensor& x) const {
    return run([&] { return linear(x, reshape(gamma_, {-1, 1}) * last.weight, gamma_ * last.bias); });
  }

 private:
  Tensor gamma_;
};

class VitBlock final : public Layer {
 public:
  VitBlock(const ModulePath& at, int64_t width)
      : Layer(at),
        norm1_(at / "norm1", width, kDinoEpsilon),
        qkv_(at / "attn" / "qkv", width, 3 * width, kTransformerLinear),
        proj_(at / "attn" / "proj", width, width, kTransformerLinear),
        ls1_(at / "ls1", width),
        norm2_(at / "norm2", width, kDinoEpsilon),
        fc1_(at / "mlp" / "fc1", width, 4 * width, kTransformerLinear),
        fc2_(at / "mlp" / "fc2", 4 * width, width, kTransformerLinear),
        ls2_(at / "ls2", width) {}

 private:
  static constexpr int kHeadWidth = 64;

  Tensor forward(const Tensor& x) const override {
    // Splitting the weights, and not their product, saves a copy of the tokens.
    const Tensors weights = split(qkv_.weight, 0, 3), biases = split(qkv_.bias, 0, 3);
    const Tensor normalised = norm1_(x);
    const auto project = [&](int i) { return linear(normalised, weights[i], biases[i]); };
    const Tensor queries = project(0), keys = project(1), values = project(2);
    const int heads = static_cast<int>(x.size(-1) / kHeadWidth);
    const Tensor attended = x + ls1_.scaled(proj_, attention(queries, keys, values, heads));
    return attended + ls2_.scaled(fc2_, gelu(fc1_(norm2_(attended))));
  }

  LayerNorm norm1_;
  Linear qkv_, proj_;
  LayerScale ls1_;
  LayerNorm norm2_;
  Linear fc1_, fc2_;
  LayerScale ls2_;
};

// Turns a transformer's tokens, which have one resolution, into the five levels that a backbone must give.
// A small stem on the image supplies the edges, which patches blur.
class Neck final : public Module {
 public:
  static inline const std::vector<int64_t> kWidths = {32, 64, 128, 320, 512};

  Neck(const ModulePath& at, int64_t token_width)
      : Module(at),
        half_(at / "stem" / 0, 3, kWidths[0], {.stride = 2}),
        quarter_(at / "stem" / 1, kWidths[0], kWidths[1], {.stride = 2}) {
    for (size_t i = 1; i < kWidths.size(); ++i)
      levels_.emplace_back(at / "levels" / (i - 1), token_width, kWidths[i], k1x1);
  }

  // `tokens` is a map at stride 16.
  Tensors operator()(const Tensor& image, const Tensor& tokens) const {
    const Tensor half = half_(image), quarter = quarter_(half);
    return {half, quarter + resize_like(levels_[0](tokens), quarter),
            resize_bilinear(levels_[1](tokens), image.size(1) / 8, image.size(2) / 8), levels_[2](tokens),
            max_pool2d(levels_[3](tokens))};
  }

 private:
  ConvBnRelu half_, quarter_;
  std::vector<ConvBnRelu> levels_;
};

// The neck has no pretrained weights, so it lies beside the backbone's path, as "neck": it is trained even where the
// backbone is frozen.
class DinoV2 final : public Backbone {
 public:
  DinoV2(const ModulePath& at, int64_t width)
      : Backbone(at),
        cls_token_(parameter("cls_token", initial_random().normal({1, 1, width}, 0, 1e-6))),
        pos_embed_(
            parameter("pos_embed", initial_random().normal({1, 1 + kPositionSide * kPositionSide, width}, 0, 0.02))),
        patch_embed_(at / "patch_embed" / "proj", 3, width, {.kernel = kPatch, .stride = kPatch, .padding = 0}),
        norm_(at / "norm", width, kDinoEpsilon),
        neck_(at.beside("neck"), kBlocks / kTapEvery * width) {
    widths_ = Neck::kWidths;
    for (size_t i = 0; i < kBlocks; ++i) blocks_.emplace_back(at / "blocks" / i, width);
  }

  // Takes transformers' names as well as timm's.
  StoredTensors adopt(StoredTensors tensors) const override {
    tensors = renamed(Backbone::adopt(std::move(tensors)), timm_name);
    tensors.erase("mask_token");  // Only pretraining uses it.
    join_stored(tensors, {".attn.query.", ".attn.key.", ".attn.value."}, ".attn.qkv.");
    return tensors;
  }

 private:
  static constexpr int kPatch = 14;
  static constexpr int kStride = 16;  // The image shrinks by 14/16, so that patches line up with the other levels.
  static constexpr int kPositionSide = 37;  // The stored positions are for 37 x 37 patches.
  static constexpr int kBlocks = 12;
  static constexpr int kTapEvery = 3;  // The neck gets the tokens of every third block.

  static std::string timm_name(std::string name) {
    return replaced(std::move(name), {{"dinov2.", ""},
                                      {"embeddings.cls_token", "cls_token"},
                                      {"embeddings.mask_token", "mask_token"},
                                      {"embeddings.position_embeddings", "pos_embed"},
                                      {"embeddings.patch_embeddings.projection.", "patch_embed.proj."},
                                      {"encoder.layer.", "blocks."},
                                      {".attention.attention.", ".attn."},
                                      {".attention.output.dense.", ".attn.proj."},
                                      {".layer_scale1.lambda1", ".ls1.gamma"},
                                      {".layer_scale2.lambda1", ".ls2.gamma"},
                                      {"layernorm.", "norm."}});
  }

  Tensors forward(const Tensor& image) const override {
    const int64_t rows = image.size(1) / kStride, columns = image.size(2) / kStride;
    Tensor x = embed(image, rows, columns);
    Tensors taps;
    for (int i = 0; i < kBlocks; ++i) {
      x = blocks_[i](x);
      if ((i + 1) % kTapEvery != 0) continue;
      taps.push_back(norm_(reshape(slice(x, 1, 1, x.size(1)), {x.size(0), rows, columns, x.size(3)})));
    }
    return neck_(image, concat(taps, -1));
  }

  // The class token and then the patches', as images of one column: [N, 1 + rows * columns, 1, width]. On images, a
  // linear layer takes the sum or the GELU after it into its own kernel, and may multiply pixels in pairs.
  Tensor embed(const Tensor& image, int64_t rows, int64_t columns) const {
    const int64_t samples = image.size(0), width = cls_token_.size(2);
    const Tensor patches = patch_embed_(resize_bilinear(image, kPatch * rows, kPatch * columns));
    const Tensor stored =
        reshape(slice(pos_embed_, 1, 1, pos_embed_.size(1)), {1, kPositionSide, kPositionSide, width});
    const Tensor placed = patches + cast(resize_bilinear(stored, rows, columns), image.dtype());
    const Tensor first = cast(cls_token_ + slice(pos_embed_, 1, 0, 1), image.dtype());
    return concat({broadcast_to(first, {samples, 1, 1, width}), reshape(placed, {samples, rows * columns, 1, width})},
                  1);
  }

  Tensor cls_token_, pos_embed_;
  Conv2d patch_embed_;
  std::vector<VitBlock> blocks_;
  LayerNorm norm_;
  Neck neck_;
};

}  // namespace fovea
