#pragma once

#include <array>

#include "fovea/models/backbone.h"
#include "fovea/nn/layers.h"

// ResNet (He et al., 2016) and ResNeXt (Xie et al., 2017), with the stride in the 3x3 convolution.

namespace fovea {

struct ResNetLayout {
  std::array<int, 4> depths;
  bool bottleneck = true;
  int groups = 1;
  int group_width = 64;  // in the first stage
};

class ResidualBlock final : public Layer {
 public:
  ResidualBlock(const ModulePath& at, const ResNetLayout& layout, int64_t in, int64_t out, int stride);

 private:
  Tensor forward(const Tensor& x) const override;

  std::vector<Conv2d> convs_;
  std::vector<BatchNorm2d> norms_;
  Sequential downsample_;  // empty where the shape stays
};

class ResNet final : public Backbone {
 public:
  ResNet(const ModulePath& at, const ResNetLayout& layout, int stem_stride);

 private:
  Tensors forward(const Tensor& image) const override;

  Conv2d conv1_;
  BatchNorm2d bn1_;
  std::vector<Sequential> stages_;
};

}  // namespace fovea
