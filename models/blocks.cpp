#include "fovea/models/blocks.h"

#include "fovea/ops/ops.h"

namespace fovea {
namespace {

Conv2dOptions without_bias(Conv2dOptions options) {
  options.bias = false;
  return options;
}

}  // namespace

ConvBnRelu::ConvBnRelu(const ModulePath& at, int64_t in, int64_t out, Conv2dOptions options)
    : Layer(at), conv_(at / "conv", in, out, without_bias(options)), bn_(at / "bn", out) {}

Tensor ConvBnRelu::forward(const Tensor& x) const { return relu(bn_(conv_(x))); }

ConvBnPrelu::ConvBnPrelu(const ModulePath& at, int64_t in, int64_t out, Conv2dOptions options)
    : Layer(at), conv_(at / "conv", in, out, without_bias(options)), bn_(at / "bn", out), act_(at / "act", out) {}

Tensor resize_like(const Tensor& x, const Tensor& like) { return resize_bilinear(x, like.size(1), like.size(2)); }

Tensor with_neighbours(const Tensors& maps, size_t level) {
  Tensors parts;
  if (level > 0) parts.push_back(max_pool2d(maps[level - 1]));
  parts.push_back(maps[level]);
  if (level + 1 < maps.size()) parts.push_back(resize_like(maps[level + 1], maps[level]));
  return concat(parts, -1);
}

int64_t width_with_neighbours(const std::vector<int64_t>& widths, size_t level) {
  return (level > 0 ? widths[level - 1] : 0) + widths[level] + (level + 1 < widths.size() ? widths[level + 1] : 0);
}

}  // namespace fovea
