#pragma once

#include "fovea/base/registry.h"
#include "fovea/tensor/tensor.h"

namespace fovea {

struct LossInfo {
  std::string name;  // what --loss takes
  // From one map's logits and the mask, both [N, H, W, 1], to a mean over the samples.
  std::function<Tensor(const Tensor& logits, const Tensor& mask)> of_map;

  // The sum over all of a network's maps.
  Tensor operator()(const Tensors& logits, const Tensor& mask) const;
};

// Every loss that --loss can name.
Registry<LossInfo>& losses();

// Cross-entropy plus IoU, in which a pixel counts up to six times if its surroundings in the mask differ from it.
// That is so along edges and on thin parts. It is the pixel-position-aware loss of F3Net (Wei et al., 2020).
Tensor boundary_loss(const Tensor& logits, const Tensor& mask);

}  // namespace fovea
