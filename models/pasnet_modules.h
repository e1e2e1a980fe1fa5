#pragma once

#include "fovea/models/blocks.h"

// PASNet's modules. Equation numbers are the paper's; docs/networks.md says how its gaps are filled.

namespace fovea {

// CBAM's gate for each channel, [N, 1, 1, C].
class ChannelAttention final : public Layer {
 public:
  ChannelAttention(const ModulePath& at, int64_t width);

 private:
  Tensor forward(const Tensor& x) const override;

  Linear fc1_, fc2_;
};

// CBAM's gate for each pixel, [N, H, W, 1].
class SpatialAttention final : public Layer {
 public:
  explicit SpatialAttention(const ModulePath& at);

 private:
  Tensor forward(const Tensor& x) const override;

  Conv2d conv_;
};

// Convolutions dilated by 1, 3 and 5, side by side (equation 1).
class DilatedBranches final : public Layer {
 public:
  DilatedBranches(const ModulePath& at, int64_t width);

 private:
  Tensor forward(const Tensor& x) const override;

  std::vector<ConvBnRelu> branches_;
};

// Advanced semantic fusion module (equations 1 to 8).
class Asfm final : public Module {
 public:
  Asfm(const ModulePath& at, int64_t previous_width, int64_t width);

  // `previous` is the next finer level.
  Tensor operator()(const Tensor& previous, const Tensor& x) const;

 private:
  DilatedBranches current_;
  ConvBnRelu merge_;
  ChannelAttention channel_;
  SpatialAttention spatial_;
  ConvBnRelu foreground_, background_, fuse_;
  DilatedBranches previous_;
  SpatialAttention previous_spatial_;
};

// Self-refinement module (equations 9 to 12).
class Srm final : public Layer {
 public:
  Srm(const ModulePath& at, int64_t in, int64_t width);

 private:
  Tensor forward(const Tensor& levels) const override;

  ConvBnRelu merge_;
  Conv2d attention_;
  ChannelAttention channel_;
  SpatialAttention spatial_;
  ConvBnRelu foreground_, background_, fuse_;
};

class SeparableConv final : public Layer {
 public:
  SeparableConv(const ModulePath& at, int64_t width, int dilation);

 private:
  Tensor forward(const Tensor& x) const override { return pointwise_(depthwise_(x)); }

  ConvBnRelu depthwise_, pointwise_;
};

// Dense lightweight refinement block (equations 14 to 16).
class Dlrb final : public Layer {
 public:
  Dlrb(const ModulePath& at, int64_t width, int64_t out);

 private:
  Tensor forward(const Tensor& x) const override;

  std::vector<SeparableConv> dilated_;
  std::vector<ConvBnRelu> mix_;
  ConvBnRelu out_;
};

}  // namespace fovea
