#pragma once

#include "fovea/models/backbone.h"
#include "fovea/models/losses.h"
#include "fovea/ops/pointwise.h"

namespace fovea {

// What training, evaluation, prediction and export need of a saliency network. Derive from it to use your own.
class Network : public Module {
 public:
  using Module::Module;

  // From normalised images, [N, H, W, 3] in the type to compute in, to the logits of every supervised map, the final
  // one first, each [N, H, W, 1] in float32 or wider.
  Tensors operator()(const Tensor& image) const {
    Tensors logits;
    run([&] {
      logits = forward(image);
      if (logits.empty()) fail("the network returned no logits");
      for (Tensor& map : logits) {
        if (map.shape() != image.shape().with(-1, 1)) {
          fail("the network returned logits {} for images {}; they must be {}", map.shape(), image.shape(),
               image.shape().with(-1, 1));
        }
        map = widen(map);
      }
      return logits[0];
    });
    return logits;
  }

  // What training minimises unless --loss names another: a mean over the samples. By default it is the sum of each
  // map's binary cross-entropy.
  virtual Tensor loss(const Tensors& logits, const Tensor& mask) const { return losses().at("bce")(logits, mask); }

  // The part that pretrained weights go into, if there is one.
  virtual const Backbone* backbone() const { return nullptr; }

  // All weights, or none and an error. Prefixes from PyTorch's wrappers, such as "module.", are dropped.
  void load(const Safetensors& file) const {
    StoredTensors tensors = without_wrapper_prefixes(file.tensors);
    if (backbone() != nullptr) {
      const std::string prefix = backbone()->path() + ".";
      StoredTensors inner;
      for (auto next = tensors.lower_bound(prefix); next != tensors.end() && next->first.starts_with(prefix);) {
        inner[next->first.substr(prefix.size())] = next->second;
        next = tensors.erase(next);
      }
      for (const auto& [name, tensor] : backbone()->adopt(inner)) tensors[prefix + name] = tensor;
    }
    load_state(state(), {tensors, {}, file.source});
  }

 private:
  virtual Tensors forward(const Tensor& image) const = 0;
};

}  // namespace fovea
