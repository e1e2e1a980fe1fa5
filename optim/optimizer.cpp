#include "fovea/optim/optimizer.h"

#include "fovea/compiler/assign.h"
#include "fovea/ops/creation.h"

namespace fovea {

Optimizer::Optimizer(const NamedTensors& parameters, OptimizerOptions options) : options_(options) {
  if (parameters.empty()) fail("Optimizer: there are no parameters to train");
  for (const double beta : {options.momentum, options.beta2}) {
    if (!(beta >= 0 && beta < 1)) fail("Optimizer: a momentum must be at least 0 and below 1, not {}", beta);
  }
  const bool is_adam = options.kind != OptimizerKind::sgd;
  for (const NamedTensor& parameter : parameters) {
    slots_.push_back({parameter, is_adam || options.momentum > 0 ? zeros_like(parameter.tensor) : Tensor(),
                      is_adam ? zeros_like(parameter.tensor) : Tensor()});
  }
  steps_ = widen(scalar_like(parameters[0].tensor, 0));
}

void Optimizer::scale_rate(const std::string& prefix, double factor) {
  for (Slot& slot : slots_) {
    if (slot.parameter.name.starts_with(prefix)) slot.rate_factor *= factor;
  }
}

void Optimizer::update(const Tensors& gradients, const Operand& rate) {
  if (gradients.size() != slots_.size()) {
    fail("Optimizer: {} gradients came for {} parameters", gradients.size(), slots_.size());
  }
  const auto [kind, decay, beta1, beta2, epsilon] = options_;
  Tensors targets, values;
  const auto update_to = [&](const Tensor& target, const Tensor& value) {
    targets.push_back(target);
    values.push_back(cast(value, target.dtype()));
    return value;
  };

  const Tensor steps = update_to(steps_, steps_ + 1);
  const Tensor base_rate = rate.tensor.defined() ? rate.tensor : scalar_like(steps_, rate.number);
  // Adam's moments start at zero; these undo the bias that this leaves.
  const Tensor mean_scale = 1 / (1 - pow(beta1, steps));
  const Tensor deviation_scale = rsqrt(1 - pow(beta2, steps));

  for (size_t i = 0; i < slots_.size(); ++i) {
    const auto& [parameter, mean, mean_square, rate_factor] = slots_[i];
    const Tensor& weight = parameter.tensor;
    if (gradients[i].shape() != weight.shape()) {
      fail("Optimizer: {} is {}, but its gradient is {}", parameter.name, weight.shape(), gradients[i].shape());
    }
    Tensor step = gradients[i];
    if (decay != 0 && kind != OptimizerKind::adamw) step = step + decay * weight;
    if (kind != OptimizerKind::sgd) {
      const Tensor first = update_to(mean, beta1 * mean + (1 - beta1) * step);
      const Tensor second = update_to(mean_square, beta2 * mean_square + (1 - beta2) * square(step));
      step = first * mean_scale / (sqrt(second) * deviation_scale + epsilon);
    } else if (mean.defined()) {
      step = update_to(mean, beta1 * mean + step);
    }
    if (decay != 0 && kind == OptimizerKind::adamw) step = step + decay * weight;
    update_to(weight, weight - (rate_factor == 1 ? base_rate : base_rate * rate_factor) * step);
  }
  assign(targets, values);
}

NamedTensors Optimizer::state() const {
  NamedTensors state = {{"steps", steps_}};
  for (const Slot& slot : slots_) {
    if (slot.mean.defined()) state.push_back({"mean." + slot.parameter.name, slot.mean});
    if (slot.mean_square.defined()) state.push_back({"mean_square." + slot.parameter.name, slot.mean_square});
  }
  return state;
}

}  // namespace fovea
