#pragma once

#include "fovea/models/backbone.h"

namespace fovea {

// What training, evaluation, prediction and export need of a saliency network. Derive from it to use your own.
class Network : public Module {
 public:
  using Module::Module;

  // From normalised images, [N, H, W, 3] in the type to compute in, to the logits of every supervised map, the final
  // one first, each [N, H, W, 1] in float32 or wider.
  Tensors operator()(const Tensor& image) const;

  // What training minimises unless --loss names another: a mean over the samples. By default it is the sum of each
  // map's binary cross-entropy.
  virtual Tensor loss(const Tensors& logits, const Tensor& mask) const;

  // The part that pretrained weights go into, if there is one.
  virtual const Backbone* backbone() const { return nullptr; }

  // All weights, or none and an error. Prefixes from PyTorch's wrappers, such as "module.", are dropped.
  void load(const Safetensors& file) const;

 private:
  virtual Tensors forward(const Tensor& image) const = 0;
};

}  // namespace fovea
