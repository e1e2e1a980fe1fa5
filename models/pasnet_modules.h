#pragma once

#include "fovea/models/blocks.h"

// PASNet's modules. Numbers in comments are the paper's equations; docs/networks.md says how its gaps are filled.

namespace fovea {

// CBAM's gate for each channel, [N, 1, 1, C].
class ChannelAttention final : public Layer {
 public:
  ChannelAttention(const ModulePath& at, int64_t width)
      : Layer(at),
        fc1_(at / "fc1", width, width / 16, {.bias = false}),
        fc2_(at / "fc2", width / 16, width, {.bias = false}) {}

 private:
  Tensor forward(const Tensor& x) const override {
    const Tensor pooled = concat({mean(x, {1, 2}, KeepAxes::yes), amax(x, {1, 2}, KeepAxes::yes)}, 1);
    return sigmoid(sum(fc2_(relu(fc1_(pooled))), {1}, KeepAxes::yes));
  }

  Linear fc1_, fc2_;
};

// CBAM's gate for each pixel, [N, H, W, 1].
class SpatialAttention final : public Layer {
 public:
  explicit SpatialAttention(const ModulePath& at) : Layer(at), conv_(at / "conv", 2, 1, {.kernel = 7, .bias = false}) {}

 private:
  Tensor forward(const Tensor& x) const override {
    return sigmoid(conv_(concat({mean(x, {3}, KeepAxes::yes), amax(x, {3}, KeepAxes::yes)}, 3)));
  }

  Conv2d conv_;
};

// Convolutions dilated by 1, 3 and 5, side by side (equation 1).
class DilatedBranches final : public Layer {
 public:
  DilatedBranches(const ModulePath& at, int64_t width) : Layer(at) {
    for (int i = 0; i < 3; ++i) branches_.emplace_back(at / i, width, width, Conv2dOptions{.dilation = 1 + 2 * i});
  }

 private:
  Tensor forward(const Tensor& x) const override {
    return concat({branches_[0](x), branches_[1](x), branches_[2](x)}, 3);
  }

  std::vector<ConvBnRelu> branches_;
};

// Advanced semantic fusion module (equations 1 to 8).
class Asfm final : public Module {
 public:
  Asfm(const ModulePath& at, int64_t previous_width, int64_t width)
      : Module(at),
        current_(at / "current", width),
        merge_(at / "merge", 3 * width, width),
        channel_(at / "channel", width),
        spatial_(at / "spatial"),
        foreground_(at / "foreground", width, width),
        background_(at / "background", width, width),
        fuse_(at / "fuse", 2 * width, width),
        previous_(at / "previous", previous_width),
        previous_spatial_(at / "previous_spatial") {}

  // `previous` is the next finer level.
  Tensor operator()(const Tensor& previous, const Tensor& x) const {
    return run([&] {
      const Tensor context = merge_(current_(x));  // 1, 2
      const Tensor gated = channel_(context) * x;  // 3
      const Tensor mask = spatial_(gated);
      const Tensor both = concat({foreground_(mask * gated), background_((1 - mask) * gated)}, 3);  // 4, 5
      const Tensor guide = previous_spatial_(previous_(max_pool2d(previous)));
      return fuse_(both) + guide * context;  // 6, 7, 8
    });
  }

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
  Srm(const ModulePath& at, int64_t in, int64_t width)
      : Layer(at),
        merge_(at / "merge", in, width),
        attention_(at / "attention", width, 1, k1x1),
        channel_(at / "channel", width),
        spatial_(at / "spatial"),
        foreground_(at / "foreground", width, width),
        background_(at / "background", width, width),
        fuse_(at / "fuse", width, width, k1x1) {}

 private:
  Tensor forward(const Tensor& levels) const override {
    const Tensor x = merge_(levels);                                             // 9
    const Tensor mask = sigmoid(attention_(x));                                  // 10
    const Tensor detail = spatial_(channel_(x) * x) * x;                         // 11
    return fuse_(detail + foreground_(mask * x) + background_((1 - mask) * x));  // 12
  }

  ConvBnRelu merge_;
  Conv2d attention_;
  ChannelAttention channel_;
  SpatialAttention spatial_;
  ConvBnRelu foreground_, background_, fuse_;
};

class SeparableConv final : public Layer {
 public:
  SeparableConv(const ModulePath& at, int64_t width, int dilation)
      : Layer(at),
        depthwise_(at / "depthwise", width, width, {.dilation = dilation, .groups = static_cast<int>(width)}),
        pointwise_(at / "pointwise", width, width, k1x1) {}

 private:
  Tensor forward(const Tensor& x) const override { return pointwise_(depthwise_(x)); }

  ConvBnRelu depthwise_, pointwise_;
};

// Dense lightweight refinement block (equations 14 to 16).
class Dlrb final : public Layer {
 public:
  Dlrb(const ModulePath& at, int64_t width, int64_t out) : Layer(at), out_(at / "out", width, out) {
    for (int i = 0; i < 3; ++i) {
      dilated_.emplace_back(at / "dilated" / i, width, 2 + 2 * i);
      mix_.emplace_back(at / "mix" / i, width, width, k1x1);
    }
  }

 private:
  Tensor forward(const Tensor& x) const override {
    Tensor y = x, dense = x;
    for (int i = 0; i < 3; ++i) {
      y = mix_[i](dilated_[i](y) + dense);  // 14, 15, 16
      dense = dense + y;
    }
    return out_(y);
  }

  std::vector<SeparableConv> dilated_;
  std::vector<ConvBnRelu> mix_;
  ConvBnRelu out_;
};

}  // namespace fovea
