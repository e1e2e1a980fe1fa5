#include "fovea/nn/losses.h"

#include "fovea/ops/ops.h"

namespace fovea {
namespace {

// Broadcasting would hide the mistake.
void check_shapes(const char* loss, const Tensor& logits, const Tensor& target) {
  if (logits.shape() != target.shape()) {
    fail("{}: logits {} and target {} differ in shape", loss, logits.shape(), target.shape());
  }
}

}  // namespace

Tensor bce_loss(const Tensor& logits, const Tensor& target) {
  check_shapes("bce_loss", logits, target);
  const Tensor x = widen(logits);
  return mean(softplus(x) - x * target);
}

Tensor iou_loss(const Tensor& logits, const Tensor& target) {
  check_shapes("iou_loss", logits, target);
  Axes pixels;
  for (int axis = 1; axis < logits.rank(); ++axis) pixels.push_back(axis);
  const Tensor predicted = sigmoid(widen(logits));
  const Tensor both = sum(predicted * target, pixels);
  const Tensor either = sum(predicted + target, pixels) - both;
  return mean(1 - (both + 1) / (either + 1));
}

}  // namespace fovea
