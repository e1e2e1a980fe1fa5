#pragma once

#include "fovea/tensor/tensor.h"

// Logits and targets have one shape, and targets lie in 0..1. Losses are computed in float32 or wider.

namespace fovea {

// Binary cross-entropy of sigmoid(logits), as a mean over all elements.
Tensor bce_loss(const Tensor& logits, const Tensor& target);

// One minus each sample's soft intersection over union, smoothed by one pixel, as a mean over the samples.
Tensor iou_loss(const Tensor& logits, const Tensor& target);

}  // namespace fovea
