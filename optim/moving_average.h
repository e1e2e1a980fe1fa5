#pragma once

#include "fovea/tensor/named.h"

namespace fovea {

// An exponential moving average of tensors, such as a network's state. Update n decays by at most (1 + n) / (10 + n),
// so that the initial values are soon forgotten.
class MovingAverage {
 public:
  // Starts from the tensors' present values.
  MovingAverage(const NamedTensors& followed, double decay);

  // A compiled step reads the values from before its own assignments, so compile this apart and call it afterwards.
  void update();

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
