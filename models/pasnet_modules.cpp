#include "fovea/models/pasnet_modules.h"

#include "fovea/ops/ops.h"

namespace fovea {

ChannelAttention::ChannelAttention(const ModulePath& at, int64_t width)
    : Layer(at),
      fc1_(at / "fc1", width, width / 16, {.bias = false}),
      fc2_(at / "fc2", width / 16, width, {.bias = false}) {}

Tensor ChannelAttention::forward(const Tensor& x) const {
  const Tensor pooled = concat({mean(x, {1, 2}, KeepAxes::yes), amax(x, {1, 2}, KeepAxes::yes)}, 1);
  return sigmoid(sum(fc2_(relu(fc1_(pooled))), {1}, KeepAxes::yes));
}

SpatialAttention::SpatialAttention(const ModulePath& at)
    : Layer(at), conv_(at / "conv", 2, 1, {.kernel = 7, .bias = false}) {}

Tensor SpatialAttention::forward(const Tensor& x) const {
  return sigmoid(conv_(concat({mean(x, {3}, KeepAxes::yes), amax(x, {3}, KeepAxes::yes)}, 3)));
}

DilatedBranches::DilatedBranches(const ModulePath& at, int64_t width) : Layer(at) {
  for (int i = 0; i < 3; ++i) branches_.emplace_back(at / i, width, width, Conv2dOptions{.dilation = 1 + 2 * i});
}

Tensor DilatedBranches::forward(const Tensor& x) const {
  return concat({branches_[0](x), branches_[1](x), branches_[2](x)}, 3);
}

Asfm::Asfm(const ModulePath& at, int64_t previous_width, int64_t width)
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

Tensor Asfm::operator()(const Tensor& previous, const Tensor& x) const {
  return run([&] {
    const Tensor context = merge_(current_(x));  // 1, 2
    const Tensor gated = channel_(context) * x;  // 3
    const Tensor mask = spatial_(gated);
    const Tensor both = concat({foreground_(mask * gated), background_((1 - mask) * gated)}, 3);  // 4, 5
    const Tensor guide = previous_spatial_(previous_(max_pool2d(previous)));
    return fuse_(both) + guide * context;  // 6, 7, 8
  });
}

Srm::Srm(const ModulePath& at, int64_t in, int64_t width)
    : Layer(at),
      merge_(at / "merge", in, width),
      attention_(at / "attention", width, 1, k1x1),
      channel_(at / "channel", width),
      spatial_(at / "spatial"),
      foreground_(at / "foreground", width, width),
      background_(at / "background", width, width),
      fuse_(at / "fuse", width, width, k1x1) {}

Tensor Srm::forward(const Tensor& levels) const {
  const Tensor x = merge_(levels);                                             // 9
  const Tensor mask = sigmoid(attention_(x));                                  // 10
  const Tensor detail = spatial_(channel_(x) * x) * x;                         // 11
  return fuse_(detail + foreground_(mask * x) + background_((1 - mask) * x));  // 12
}

SeparableConv::SeparableConv(const ModulePath& at, int64_t width, int dilation)
    : Layer(at),
      depthwise_(at / "depthwise", width, width, {.dilation = dilation, .groups = static_cast<int>(width)}),
      pointwise_(at / "pointwise", width, width, k1x1) {}

Dlrb::Dlrb(const ModulePath& at, int64_t width, int64_t out) : Layer(at), out_(at / "out", width, out) {
  for (int i = 0; i < 3; ++i) {
    dilated_.emplace_back(at / "dilated" / i, width, 2 + 2 * i);
    mix_.emplace_back(at / "mix" / i, width, width, k1x1);
  }
}

Tensor Dlrb::forward(const Tensor& x) const {
  Tensor y = x, dense = x;
  for (int i = 0; i < 3; ++i) {
    y = mix_[i](dilated_[i](y) + dense);  // 14, 15, 16
    dense = dense + y;
  }
  return out_(y);
}

}  // namespace fovea
