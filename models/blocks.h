#pragma once

#include "fovea/nn/layers.h"

// What PASNet and PAANet share, and a new network may borrow.

namespace fovea {

class ConvBnRelu final : public Layer {
 public:
  // The convolution never has a bias, which the norm would cancel.
  ConvBnRelu(const ModulePath& at, int64_t in, int64_t out, Conv2dOptions options = {});

 private:
  Tensor forward(const Tensor& x) const override;

  Conv2d conv_;
  BatchNorm2d bn_;
};

class ConvBnPrelu final : public Layer {
 public:
  ConvBnPrelu(const ModulePath& at, int64_t in, int64_t out, Conv2dOptions options = {});

 private:
  Tensor forward(const Tensor& x) const override { return act_(bn_(conv_(x))); }

  Conv2d conv_;
  BatchNorm2d bn_;
  PRelu act_;
};

constexpr Conv2dOptions k1x1 = {.kernel = 1};

// Bilinearly, to the height and width of `like`.
Tensor resize_like(const Tensor& x, const Tensor& like);

// One level of a pyramid, joined with the finer level pooled down and the coarser one scaled up.
Tensor with_neighbours(const Tensors& maps, size_t level);
int64_t width_with_neighbours(const std::vector<int64_t>& widths, size_t level);

}  // namespace fovea
