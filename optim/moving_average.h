#pragma once

#include "fovea/compiler/assign.h"
#include "fovea/ops/creation.h"
#include "fovea/ops/pointwise.h"
#include "fovea/tensor/tensor.h"

namespace fovea {

// An exponential moving average of tensors, such as a network's state. Update n decays by at most (1 + n) / (10 + n),
// so that the initial values are soon forgotten.
class MovingAverage {
 public:
  // Starts from the tensors' present values.
  MovingAverage(const NamedTensors& followed, double decay) : followed_(tensors_of(followed)), decay_(decay) {
    if (followed.empty()) fail("MovingAverage: there are no tensors to follow");
    if (!(decay >= 0 && decay < 1)) fail("MovingAverage: the decay must be at least 0 and below 1, not {}", decay);
    for (const auto& [name, tensor] : followed) averages_.push_back({name, zeros_like(tensor)});
    assign(tensors_of(averages_), followed_);
    updates_ = widen(scalar_like(followed_[0], 0));
  }

  // A compiled step reads the values from before its own assignments, so compile this apart and call it afterwards.
  void update() {
    const Tensor share = maximum(9 / (10 + updates_), 1 - decay_);
    Tensors values;
    for (size_t i = 0; i < followed_.size(); ++i) {
      const Tensor& average = averages_[i].tensor;
      values.push_back(cast(average + share * (followed_[i] - average), average.dtype()));
    }
    values.push_back(updates_ + 1);
    assign(tensors_of(state()), values);
  }

  // Under the followed tensors' names.
  const NamedTensors& averages() const { return averages_; }
  // For checkpoints: the averages and the count of updates.
  NamedTensors state() const { return chained(averages_, {{"updates", updates_}}); }

 private:
  Tensors followed_;
  NamedTensors averages_;
  Tensor updates_;
  double decay_;
};

}  // namespace fovea
