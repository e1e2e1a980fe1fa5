#include "fovea/models/losses.h"

#include "fovea/nn/losses.h"
#include "fovea/ops/ops.h"

namespace fovea {

static Tensor bce_and_iou(const Tensor& logits, const Tensor& mask) {
  return bce_loss(logits, mask) + iou_loss(logits, mask);
}

Tensor LossInfo::operator()(const Tensors& logits, const Tensor& mask) const {
  Tensor total = of_map(logits.at(0), mask);
  for (size_t i = 1; i < logits.size(); ++i) total = total + of_map(logits[i], mask);
  return total;
}

Registry<LossInfo>& losses() {
  static Registry<LossInfo> table("loss", {{"bce", bce_loss}, {"bce-iou", bce_and_iou}, {"boundary", boundary_loss}});
  return table;
}

Tensor boundary_loss(const Tensor& logits, const Tensor& mask) {
  if (logits.shape() != mask.shape() || mask.rank() != 4) {
    fail("boundary_loss: logits {} and mask {} must both be [N, H, W, 1]", logits.shape(), mask.shape());
  }
  const Tensor surroundings = avg_pool2d(mask, {.kernel = 31, .stride = 1, .padding = 15});
  const Tensor weight = 1 + 5 * abs(surroundings - mask);
  const auto weighted_sum = [&](const Tensor& pixels) { return sum(weight * pixels, {1, 2, 3}); };
  const Tensor x = widen(logits), predicted = sigmoid(x);
  const Tensor entropy = weighted_sum(softplus(x) - x * mask) / sum(weight, {1, 2, 3});
  const Tensor both = weighted_sum(predicted * mask), either = weighted_sum(predicted + mask) - both;
  return mean(entropy + 1 - (both + 1) / (either + 1));
}

}  // namespace fovea
