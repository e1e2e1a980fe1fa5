#include "fovea/models/vgg.h"

#include "fovea/ops/ops.h"

namespace fovea {

Vgg16::Vgg16(const ModulePath& at) : Backbone(at) {
  widths_ = {64, 128, 256, 512, 512};
  size_t index = 0;  // PyTorch's, which counts the ReLUs and poolings too
  int64_t in = 3;
  for (const int64_t width : widths_) {
    std::vector<Conv2d>& convs = stages_.emplace_back();
    for (int i = 0; i < (width <= 128 ? 2 : 3); ++i, index += 2, in = width) {
      convs.emplace_back(at / "features" / index, in, width, Conv2dOptions{.init = Init::he});
    }
    ++index;
  }
}

Tensors Vgg16::forward(const Tensor& image) const {
  Tensors maps;
  Tensor x = image;
  for (const std::vector<Conv2d>& convs : stages_) {
    for (const Conv2d& conv : convs) x = relu(conv(x));
    x = max_pool2d(x);
    maps.push_back(x);
  }
  return maps;
}

}  // namespace fovea
