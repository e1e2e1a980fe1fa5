#pragma once

#include "fovea/nn/layers.h"
#include "fovea/ops/ops.h"

// What several networks or backbones share, and a new one may borrow.

namespace fovea {

constexpr Conv2dOptions k1x1 = {.kernel = 1};
constexpr LinearOptions kTransformerLinear = {.init = Init::transformer};

// For a convolution before a batch norm, which would cancel the bias.
constexpr Conv2dOptions without_bias(Conv2dOptions options) {
  options.bias = false;
  return options;
}

class ConvBnRelu final : public Layer {
 public:
  ConvBnRelu(const ModulePath& at, int64_t in, int64_t out, Conv2dOptions options = {})
      : Layer(at), conv_(at / "conv", in, out, without_bias(options)), bn_(at / "bn", out) {}

 private:
  Tensor forward(const Tensor& x) const override { return relu(bn_(conv_(x))); }

  Conv2d conv_;
  BatchNorm2d bn_;
};

class ConvBnPrelu final : public Layer {
 public:
  ConvBnPrelu(const ModulePath& at, int64_t in, int64_t out, Conv2dOptions options = {})
      : Layer(at), conv_(at / "conv", in, out, without_bias(options)), bn_(at / "bn", out), act_(at / "act", out) {}

 private:
  Tensor forward(const Tensor& x) const override { return act_(bn_(conv_(x))); }

  Conv2d conv_;
  BatchNorm2d bn_;
  PRelu act_;
};

// Bilinearly, to the height and width of `like`.
inline Tensor resize_like(const Tensor& x, const Tensor& like) {
  return resize_bilinear(x, like.size(1), like.size(2));
}

// One level of a pyramid, joined with the finer level pooled down and the coarser one scaled up.
inline Tensor with_neighbours(const Tensors& maps, size_t level) {
  Tensors parts;
  if (level > 0) parts.push_back(max_pool2d(maps[level - 1]));
  parts.push_back(maps[level]);
  if (level + 1 < maps.size()) parts.push_back(resize_like(maps[level + 1], maps[level]));
  return concat(parts, -1);
}

inline int64_t width_with_neighbours(const std::vector<int64_t>& widths, size_t level) {
  return (level > 0 ? widths[level - 1] : 0) + widths[level] + (level + 1 < widths.size() ? widths[level + 1] : 0);
}

}  // namespace fovea
