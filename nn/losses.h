#pragma once

#include "fovea/tensor/tensor.h"

// Each loss is one number, computed in float32 or wider.

namespace fovea {

// The mean of (prediction - target)^2. Both have one shape.
Tensor mse_loss(const Tensor& prediction, const Tensor& target);

// The mean of -log softmax(logits)[label]. The classes are the last axis of `logits`, and `labels`, which are int32,
// have its other axes. Labels may instead be probabilities, in the shape of `logits`.
Tensor cross_entropy(const Tensor& logits, const Tensor& labels);
// The mean over those labels that are not `ignored_label`, such as a sequence's padding. With none left, it is 0.
Tensor cross_entropy(const Tensor& logits, const Tensor& labels, int ignored_label);

// In the next two, logits and target have one shape, and the target lies in 0..1.

// Binary cross-entropy of sigmoid(logits), as a mean over all elements.
Tensor bce_loss(const Tensor& logits, const Tensor& target);

// One minus each sample's soft intersection over union, smoothed by one pixel, as a mean over the samples.
Tensor iou_loss(const Tensor& logits, const Tensor& target);

}  // namespace fovea
