#pragma once

#include "fovea/models/backbone.h"
#include "fovea/models/blocks.h"

// ResNet (He et al., 2016) and ResNeXt (Xie et al., 2017), with the stride in the 3x3 convolution.

namespace fovea {

struct ResNetLayout {
  std::array<int, 4> depths;
  bool bottleneck = true;
  int groups = 1;
  int group_width = 64;  // in the first stage
};

constexpr Conv2dOptions before_norm(int kernel, int stride = 1, int groups = 1) {
  return {.kernel = kernel, .stride = stride, .groups = groups, .bias = false, .init = Init::he};
}

class ResidualBlock final : public Layer {
 public:
  ResidualBlock(const ModulePath& at, const ResNetLayout& layout, int64_t in, int64_t out, int stride)
      : Layer(at), downsample_(at / "downsample") {
    const auto add = [&](int64_t from, int64_t to, const Conv2dOptions& options, double initial_weight = 1) {
      const std::string number = std::to_string(convs_.size() + 1);
      convs_.emplace_back(at / ("conv" + number), from, to, options);
      norms_.emplace_back(at / ("bn" + number), to, BatchNormOptions{.initial_weight = initial_weight});
    };
    // As in timm, the last norm starts at zero, so that the block starts as its shortcut.
    if (layout.bottleneck) {
      const int64_t width = out / 256 * layout.group_width * layout.groups;
      add(in, width, before_norm(1));
      add(width, width, before_norm(3, stride, layout.groups));
      add(width, out, before_norm(1), 0);
    } else {
      add(in, out, before_norm(3, stride));
      add(out, out, before_norm(3), 0);
    }
    if (in != out || stride != 1) {
      downsample_.add<Conv2d>(in, out, before_norm(1, stride));
      downsample_.add<BatchNorm2d>(out);
    }
  }

 private:
  Tensor forward(const Tensor& x) const override {
    const Tensor shortcut = downsample_(x);
    Tensor y = x;
    for (size_t i = 0; i < convs_.size(); ++i) y = norms_[i](convs_[i](i == 0 ? y : relu(y)));
    return relu(y + shortcut);
  }

  std::vector<Conv2d> convs_;
  std::vector<BatchNorm2d> norms_;
  Sequential downsample_;  // empty where the shape stays
};

class ResNet final : public Backbone {
 public:
  ResNet(const ModulePath& at, const ResNetLayout& layout, int stem_stride)
      : Backbone(at), conv1_(at / "conv1", 3, 64, before_norm(7, stem_stride)), bn1_(at / "bn1", 64) {
    widths_ = {64};
    for (int stage = 0; stage < 4; ++stage) {
      const int64_t width = (layout.bottleneck ? 256 : 64) << stage;
      Sequential& blocks = stages_.emplace_back(at / fmt::format("layer{}", stage + 1));
      blocks.add<ResidualBlock>(layout, widths_.back(), width, stage == 0 ? 1 : 2);
      for (int i = 1; i < layout.depths[stage]; ++i) blocks.add<ResidualBlock>(layout, width, width, 1);
      widths_.push_back(width);
    }
  }

 private:
  Tensors forward(const Tensor& image) const override {
    Tensors maps = {relu(bn1_(conv1_(image)))};
    Tensor x = max_pool2d(maps[0], {.kernel = 3, .stride = 2, .padding = 1});
    for (const Sequential& stage : stages_) {
      x = stage(x);
      maps.push_back(x);
    }
    return maps;
  }

  Conv2d conv1_;
  BatchNorm2d bn1_;
  std::vector<Sequential> stages_;
};

}  // namespace fovea
