#include "fovea/optim/gradients.h"

#include "fovea/compiler/assign.h"
#include "fovea/ops/ops.h"

namespace fovea {

Tensor gradient_norm(const Tensors& gradients) {
  if (gradients.empty()) fail("gradient_norm: there are no gradients");
  Tensors sums = mapped(gradients, [](const Tensor& gradient) { return sum(square(widen(gradient))); });
  // In pairs, since hundreds of additions in a chain would become loops that wait for one another.
  for (size_t next = 0; next + 1 < sums.size(); next += 2) sums.push_back(sums[next] + sums[next + 1]);
  return sqrt(sums.back());
}

Tensors clip_gradients(const Tensors& gradients, double max_norm) {
  const Tensor scale = minimum(max_norm / (gradient_norm(gradients) + 1e-6), 1);
  return mapped(gradients, [&](const Tensor& gradient) { return cast(gradient * scale, gradient.dtype()); });
}

Tensor all_finite(const Tensor& loss, const Tensors& gradients) { return is_finite(loss + gradient_norm(gradients)); }

GradientAccumulator::GradientAccumulator(const NamedTensors& parameters) {
  if (parameters.empty()) fail("GradientAccumulator: there are no parameters");
  for (const auto& [name, tensor] : parameters) sums_.push_back({"sum." + name, zeros_like(tensor)});
  count_ = scalar_like(parameters[0].tensor, 0);
}

void GradientAccumulator::add(const Tensors& gradients) {
  if (gradients.size() != sums_.size()) {
    fail("GradientAccumulator: {} gradients came for {} parameters", gradients.size(), sums_.size());
  }
  Tensors values;
  for (size_t i = 0; i < sums_.size(); ++i) values.push_back(sums_[i].tensor + gradients[i]);
  values.push_back(count_ + 1);
  assign(tensors_of(state()), values);
}

Tensors GradientAccumulator::take() {
  Tensors means = mapped(sums_, [&](const NamedTensor& total) { return total.tensor / count_; });
  const Tensors targets = tensors_of(state());
  assign(targets, mapped(targets, zeros_like));
  return means;
}

}  // namespace fovea
