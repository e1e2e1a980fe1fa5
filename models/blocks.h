#pragma once

#include "fovea/nn/layers.h"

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

// PAANet's contrast operator: weighs each pixel by how unlike its surroundings it is.
// Each channel has two 3x3 kernels that start as Sobel's. Their middle column (x) or row (y) stays zero, so only the
// six outer taps are parameters.
class Contrast final : public Layer {
 public:
  Contrast(const ModulePath& at, int64_t width)
      : Layer(at),
        x_taps_(parameter("x_taps", for_each_channel({-1, 1, -2, 2, -1, 1}, {width, 3, 2, 1}))),
        y_taps_(parameter("y_taps", for_each_channel({-1, -2, -1, 1, 2, 1}, {width, 2, 3, 1}))) {}

 private:
  static Tensor for_each_channel(const std::vector<float>& taps, const Shape& shape) {
    return broadcast_to(Tensor::from(taps, shape.with(0, 1)), shape);
  }

  Tensor forward(const Tensor& x) const override { return contrast_operator(x, x_taps_, y_taps_); }

  Tensor x_taps_, y_taps_;  // [C, 3, 2, 1] and [C, 2, 3, 1]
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
