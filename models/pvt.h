#pragma once

#include <numeric>

#include "fovea/models/backbone.h"
#include "fovea/models/blocks.h"

// The Pyramid Vision Transformer, version 2 (Wang et al., 2022). Its tokens are an image's pixels, [N, H, W, C].

namespace fovea {

// The norms of the patch embeddings and after the spatial reduction keep the usual 1e-5.
constexpr double kPvtEpsilon = 1e-6;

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
  PatchEmbedding(const ModulePath& at, int64_t in, int64_t out, int stride)
      : Layer(at),
        proj_(at / "proj", in, out, {.kernel = 2 * stride - 1, .stride = stride, .init = Init::he_per_group}),
        norm_(at / "norm", out) {}

 private:
  Tensor forward(const Tensor& x) const override { return norm_(proj_(x)); }

  Conv2d proj_;
  LayerNorm norm_;
};

// Attention whose keys and values come from a smaller image.
class ReducedAttention final : public Layer {
 public:
  ReducedAttention(const ModulePath& at, const PvtLayout& layout, int stage)
      : Layer(at),
        q_(at / "q", layout.widths[stage], layout.widths[stage], kTransformerLinear),
        kv_(at / "kv", layout.widths[stage], 2 * layout.widths[stage], kTransformerLinear),
        proj_(at / "proj", layout.widths[stage], layout.widths[stage], kTransformerLinear),
        heads_(layout.heads[stage]),
        linear_(layout.linear) {
    const int width = layout.widths[stage], reduction = linear_ ? 1 : layout.reductions[stage];
    if (!linear_ && reduction == 1) return;
    sr_.emplace(at / "sr", width, width,
                Conv2dOptions{.kernel = reduction, .stride = reduction, .padding = 0, .init = Init::he_per_group});
    norm_.emplace(at / "norm", width);
  }

 private:
  Tensor forward(const Tensor& x) const override {
    Tensor reduced = linear_ ? adaptive_avg_pool2d(x, 7, 7) : x;
    if (sr_) reduced = (*norm_)((*sr_)(reduced));
    if (linear_) reduced = gelu(reduced);
    const Tensors keys_and_values = split(kv_(reduced), -1, 2);
    return proj_(attention(q_(x), keys_and_values[0], keys_and_values[1], heads_));
  }

  Linear q_, kv_, proj_;
  std::optional<Conv2d> sr_;
  std::optional<LayerNorm> norm_;
  int heads_;
  bool linear_;
};

class ConvMlp final : public Layer {
 public:
  ConvMlp(const ModulePath& at, int64_t width, int hidden, bool extra_relu)
      : Layer(at),
        fc1_(at / "fc1", width, hidden, kTransformerLinear),
        dwconv_(at / "dwconv", hidden, hidden, {.groups = hidden, .init = Init::he_per_group}),
        fc2_(at / "fc2", hidden, width, kTransformerLinear),
        extra_relu_(extra_relu) {}

 private:
  Tensor forward(const Tensor& x) const override { return fc2_(gelu(dwconv_(extra_relu_ ? relu(fc1_(x)) : fc1_(x)))); }

  Linear fc1_;
  Conv2d dwconv_;
  Linear fc2_;
  bool extra_relu_;
};

class PvtBlock final : public Layer {
 public:
  PvtBlock(const ModulePath& at, const PvtLayout& layout, int stage, double drop_path)
      : Layer(at),
        norm1_(at / "norm1", layout.widths[stage], kPvtEpsilon),
        attn_(at / "attn", layout, stage),
        norm2_(at / "norm2", layout.widths[stage], kPvtEpsilon),
        mlp_(at / "mlp", layout.widths[stage], layout.widths[stage] * layout.mlp_ratios[stage], layout.linear),
        drop_path_(at / "drop_path", drop_path) {}

 private:
  Tensor forward(const Tensor& x) const override {
    const Tensor attended = x + drop_path_(attn_(norm1_(x)));
    return attended + drop_path_(mlp_(norm2_(attended)));
  }

  LayerNorm norm1_;
  ReducedAttention attn_;
  LayerNorm norm2_;
  ConvMlp mlp_;
  DropPath drop_path_;
};

class PvtStage final : public Layer {
 public:
  // `drop_path` is that of the whole network's last block; it rises linearly from zero in the first.
  PvtStage(const ModulePath& at, const PvtLayout& layout, int stage, double drop_path)
      : Layer(at), blocks_(at / "blocks"), norm_(at / "norm", layout.widths[stage], kPvtEpsilon) {
    if (stage > 0) downsample_.emplace(at / "downsample", layout.widths[stage - 1], layout.widths[stage], 2);
    const int before = std::accumulate(layout.depths.begin(), layout.depths.begin() + stage, 0);
    const int last = std::accumulate(layout.depths.begin(), layout.depths.end(), -1);
    for (int i = 0; i < layout.depths[stage]; ++i)
      blocks_.add<PvtBlock>(layout, stage, drop_path * (before + i) / last);
  }

 private:
  Tensor forward(const Tensor& x) const override { return norm_(blocks_(downsample_ ? (*downsample_)(x) : x)); }

  std::optional<PatchEmbedding> downsample_;
  Sequential blocks_;
  LayerNorm norm_;
};

class PvtV2 final : public Backbone {
 public:
  PvtV2(const ModulePath& at, const PvtLayout& layout, double drop_path)
      : Backbone(at), patch_embed_(at / "patch_embed", 3, layout.widths[0], 4) {
    widths_.assign(layout.widths.begin(), layout.widths.end());
    for (int stage = 0; stage < 4; ++stage) stages_.emplace_back(at / "stages" / stage, layout, stage, drop_path);
  }

  // Takes the names that timm, the authors and transformers use.
  StoredTensors adopt(StoredTensors tensors) const override {
    tensors = renamed(Backbone::adopt(std::move(tensors)), timm_name);
    join_stored(tensors, {".attn.key.", ".attn.value."}, ".attn.kv.");
    return tensors;
  }

 private:
  static std::string timm_name(std::string name) {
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

  Tensors forward(const Tensor& image) const override {
    Tensors maps;
    for (const PvtStage& stage : stages_) maps.push_back(stage(maps.empty() ? patch_embed_(image) : maps.back()));
    return maps;
  }

  PatchEmbedding patch_embed_;
  std::vector<PvtStage> stages_;
};

}  // namespace fovea
