#pragma once

#include "fovea/models/backbone.h"
#include "fovea/nn/layers.h"

namespace fovea {

// VGG-16 (Simonyan and Zisserman, 2015), tapped after each pooling.
class Vgg16 final : public Backbone {
 public:
  explicit Vgg16(const ModulePath& at);

 private:
  Tensors forward(const Tensor& image) const override;

  std::vector<std::vector<Conv2d>> stages_;
};

}  // namespace fovea
