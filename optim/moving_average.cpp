#include "fovea/optim/moving_average.h"

#include "fovea/compiler/assign.h"
#include "fovea/ops/creation.h"
#include "fovea/ops/pointwise.h"

namespace fovea {

MovingAverage::MovingAverage(const NamedTensors& followed, double decay)
    : followed_(tensors_of(followed)), decay_(decay) {
  if (followed.empty()) fail("MovingAverage: there are no tensors to follow");
  if (!(decay >= 0 && decay < 1)) fail("MovingAverage: the decay must be at least 0 and below 1, not {}", decay);
  for (const auto& [name, tensor] : followed) averages_.push_back({name, zeros_like(tensor)});
  assign(tensors_of(averages_), followed_);
  updates_ = widen(scalar_like(followed_[0], 0));
}

void MovingAverage::update() {
  const Tensor share = maximum(9 / (10 + updates_), 1 - decay_);
  Tensors values;
  for (size_t i = 0; i < followed_.size(); ++i) {
    const Tensor& average = averages_[i].tensor;
    values.push_back(cast(average + share * (followed_[i] - average), average.dtype()));
  }
  values.push_back(updates_ + 1);
  assign(tensors_of(state()), values);
}

}  // namespace fovea
