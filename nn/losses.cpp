#include "fovea/nn/losses.h"

#include "fovea/autograd/grad.h"
#include "fovea/ops/checks.h"
#include "fovea/ops/ops.h"

namespace fovea {
namespace {

// Broadcasting would hide the mistake.
void check_shapes(const char* loss, const Tensor& output, const Tensor& target) {
  if (output.shape() != target.shape()) {
    fail("{}: output {} and target {} differ in shape", loss, output.shape(), target.shape());
  }
}

// The loss for each label. With many classes, passes over the logits are all the cost: this takes two, and its gradient
// one more, and neither stores anything of their size but that gradient.
Tensor label_losses(const Tensor& logits, const Tensor& labels) {
  require_floating("cross_entropy", logits.spec());
  if (logits.rank() == 0 || labels.shape() != replace_axes(logits.shape(), logits.rank() - 1, logits.rank(), {})) {
    fail("cross_entropy: labels {} must have the shape of logits {} without its last axis, which is for the classes",
         labels.shape(), logits.shape());
  }
  const Tensor valid = checked_indices("cross_entropy", labels, logits.size(-1));
  const Tensor highest = widen(amax(logits, {-1}, KeepAxes::yes));
  const Tensor log_total = log(sum(exp(logits - highest), {-1}, KeepAxes::yes));
  const Tensor losses = log_total - (gather(logits, unsqueeze(valid, -1), -1) - highest);
  const auto rule = [](const Backward& b) {
    const Tensor probabilities = exp(b.inputs[0] - b.inputs[1] - b.inputs[2]);
    return Tensors{(probabilities - one_hot(b.inputs[3], probabilities.size(-1))) * b.grad(), {}, {}, {}};
  };
  return squeeze(with_gradient(losses, {logits, highest, log_total, valid}, rule), -1);
}

}  // namespace

Tensor mse_loss(const Tensor& prediction, const Tensor& target) {
  check_shapes("mse_loss", prediction, target);
  return mean(square(widen(prediction) - target));
}

Tensor cross_entropy(const Tensor& logits, const Tensor& labels) {
  if (!is_floating(labels.dtype()) || labels.shape() != logits.shape()) return mean(label_losses(logits, labels));
  return -mean(sum(log_softmax(widen(logits)) * labels, {-1}));
}

Tensor cross_entropy(const Tensor& logits, const Tensor& labels, int ignored_label) {
  const Tensor is_ignored = equal(labels, ignored_label);
  const Tensor losses = where(is_ignored, 0, label_losses(logits, where(is_ignored, 0, labels)));
  return sum(losses) / maximum(sum(1 - is_ignored), 1);
}

Tensor bce_loss(const Tensor& logits, const Tensor& target) {
  check_shapes("bce_loss", logits, target);
  const Tensor x = widen(logits);
  return mean(softplus(x) - x * target);
}

Tensor iou_loss(const Tensor& logits, const Tensor& target) {
  check_shapes("iou_loss", logits, target);
  const Axes pixels = axis_range(1, logits.rank());
  const Tensor predicted = sigmoid(widen(logits));
  const Tensor both = sum(predicted * target, pixels);
  const Tensor either = sum(predicted + target, pixels) - both;
  return mean(1 - (both + 1) / (either + 1));
}

}  // namespace fovea
