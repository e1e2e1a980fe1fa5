#include "fovea/models/losses.h"

#include "fovea/nn/losses.h"
#include "fovea/ops/ops.h"

namespace fovea {
namespace {

constexpr int kWindow = 31;

// The mean over the window around each pixel, with zeros outside the image.
Tensor surroundings(const Tensor& mask) {
  const auto band = [&](int64_t side) {
    std::vector<float> weights(side * side);
    for (int64_t i = 0; i < side * side; ++i)
      weights[i] = std::abs(i / side - i % side) <= kWindow / 2 ? 1.F / kWindow : 0;
    return cast(Tensor::from(weights, {side, side}, mask.device()), mask.dtype());
  };
  const Tensor across = linear(reshape(mask, {mask.size(0), mask.size(1), mask.size(2)}), band(mask.size(2)));
  return reshape(transpose(linear(transpose(across), band(mask.size(1)))), mask.shape());
}

Tensor bce_and_iou(const Tensor& logits, const Tensor& mask) { return bce_loss(logits, mask) + iou_loss(logits, mask); }

}  // namespace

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
  const Tensor weight = 1 + 5 * abs(surroundings(mask) - mask);
  const auto weighted_sum = [&](const Tensor& pixels) { return sum(weight * pixels, {1, 2, 3}); };
  const Tensor x = widen(logits), predicted = sigmoid(x);
  const Tensor entropy = weighted_sum(softplus(x) - x * mask) / sum(weight, {1, 2, 3});
  const Tensor both = weighted_sum(predicted * mask), either = weighted_sum(predicted + mask) - both;
  return mean(entropy + 1 - (both + 1) / (either + 1));
}

}  // namespace fovea
