#pragma once

#include "fovea/models/backbone.h"
#include "fovea/models/blocks.h"

namespace fovea {

// VGG-16 (Simonyan and Zisserman, 2015), tapped after each pooling.
class Vgg16 final : public Backbone {
 public:
  explicit Vgg16(const ModulePath& at) : Backbone(at) {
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

 private:
  Tensors forward(const Tensor& image) const override {
    Tensors maps;
    Tensor x = image;
    for (const std::vector<Conv2d>& convs : stages_) {
      for (const Conv2d& conv : convs) x = relu(conv(x));
      x = max_pool2d(x);
      maps.push_back(x);
    }
    return maps;
  }

  std::vector<std::vector<Conv2d>> stages_;
};

}  // namespace fovea
