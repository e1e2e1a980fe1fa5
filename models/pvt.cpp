#include "fovea/models/pvt.h"

#include <numeric>

#include "fovea/ops/ops.h"

namespace fovea {
namespace {

// The norms of the patch embeddings and after the spatial reduction keep the usual 1e-5.
constexpr double kBlockEpsilon = 1e-6;
constexpr LinearOptions kLinear = {.init = Init::transformer};

}  // namespace

PatchEmbedding::PatchEmbedding(const ModulePath& at, int64_t in, int64_t out, int stride)
    : Layer(at),
      proj_(at / "proj", in, out, {.kernel = 2 * stride - 1, .stride = stride, .init = Init::he_per_group}),
      norm_(at / "norm", out) {}

ReducedAttention::ReducedAttention(const ModulePath& at, const PvtLayout& layout, int stage)
    : Layer(at),
      q_(at / "q", layout.widths[stage], layout.widths[stage], kLinear),
      kv_(at / "kv", layout.widths[stage], 2 * layout.widths[stage], kLinear),
      proj_(at / "proj", layout.widths[stage], layout.widths[stage], kLinear),
      heads_(layout.heads[stage]),
      linear_(layout.linear) {
  const int width = layout.widths[stage], reduction = linear_ ? 1 : layout.reductions[stage];
  if (!linear_ && reduction == 1) return;
  sr_.emplace(at / "sr", width, width,
              Conv2dOptions{.kernel = reduction, .stride = reduction, .padding = 0, .init = Init::he_per_group});
  norm_.emplace(at / "norm", width);
}

Tensor ReducedAttention::forward(const Tensor& x) const {
  Tensor reduced = linear_ ? adaptive_avg_pool2d(x, 7, 7) : x;
  if (sr_) reduced = (*norm_)((*sr_)(reduced));
  if (linear_) reduced = gelu(reduced);
  const Tensors keys_and_values = split(kv_(reduced), -1, 2);
  return proj_(attention(q_(x), keys_and_values[0], keys_and_values[1], heads_));
}

ConvMlp::ConvMlp(const ModulePath& at, int64_t width, int hidden, bool extra_relu)
    : Layer(at),
      fc1_(at / "fc1", width, hidden, kLinear),
      dwconv_(at / "dwconv", hidden, hidden, {.groups = hidden, .init = Init::he_per_group}),
      fc2_(at / "fc2", hidden, width, kLinear),
      extra_relu_(extra_relu) {}

Tensor ConvMlp::forward(const Tensor& x) const { return fc2_(gelu(dwconv_(extra_relu_ ? relu(fc1_(x)) : fc1_(x)))); }

PvtBlock::PvtBlock(const ModulePath& at, const PvtLayout& layout, int stage, double drop_path)
    : Layer(at),
      norm1_(at / "norm1", layout.widths[stage], kBlockEpsilon),
      attn_(at / "attn", layout, stage),
      norm2_(at / "norm2", layout.widths[stage], kBlockEpsilon),
      mlp_(at / "mlp", layout.widths[stage], layout.widths[stage] * layout.mlp_ratios[stage], layout.linear),
      drop_path_(at / "drop_path", drop_path) {}

Tensor PvtBlock::forward(const Tensor& x) const {
  const Tensor attended = x + drop_path_(attn_(norm1_(x)));
  return attended + drop_path_(mlp_(norm2_(attended)));
}

PvtStage::PvtStage(const ModulePath& at, const PvtLayout& layout, int stage, double drop_path)
    : Layer(at), blocks_(at / "blocks"), norm_(at / "norm", layout.widths[stage], kBlockEpsilon) {
  if (stage > 0) downsample_.emplace(at / "downsample", layout.widths[stage - 1], layout.widths[stage], 2);
  const int before = std::accumulate(layout.depths.begin(), layout.depths.begin() + stage, 0);
  const int last = std::accumulate(layout.depths.begin(), layout.depths.end(), -1);
  for (int i = 0; i < layout.depths[stage]; ++i) blocks_.add<PvtBlock>(layout, stage, drop_path * (before + i) / last);
}

PvtV2::PvtV2(const ModulePath& at, const PvtLayout& layout, double drop_path)
    : Backbone(at), patch_embed_(at / "patch_embed", 3, layout.widths[0], 4) {
  widths_.assign(layout.widths.begin(), layout.widths.end());
  for (int stage = 0; stage < 4; ++stage) stages_.emplace_back(at / "stages" / stage, layout, stage, drop_path);
}

Tensors PvtV2::forward(const Tensor& image) const {
  Tensors maps;
  for (const PvtStage& stage : stages_) maps.push_back(stage(maps.empty() ? patch_embed_(image) : maps.back()));
  return maps;
}

}  // namespace fovea
