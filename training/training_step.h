#pragma once

#include <optional>
#include <span>

#include "fovea/compiler/compile.h"
#include "fovea/optim/gradients.h"
#include "fovea/optim/moving_average.h"
#include "fovea/optim/optimizer.h"
#include "fovea/training/options.h"

namespace fovea {

// This rank's part of a batch.
struct Samples {
  Tensor planes;  // uint8 [N, S, S, 4]: red, green, blue and mask
  Tensor keys;    // one random key for each sample
};

// Augmentation, forward, loss, backward and the update, as one program. Accumulation splits the update off into a
// second, and a moving average adds a third.
class TrainingStep {
 public:
  TrainingStep(const Network& network, const Recipe& recipe, const Compute& compute, Ranks ranks = {});
  TrainingStep(TrainingStep&&) = delete;

  // Takes `recipe.accumulate` batches and starts the step, without waiting for the device. The result is the mean
  // loss. A batch whose loss or gradients are not finite changes nothing, and makes the result NaN.
  Tensor operator()(std::span<const Samples> batches, double rate);

  // The program that each batch runs, from (planes, keys, rate).
  Compiled& program() { return batch_program_; }
  Specs input_specs(int samples, int size) const;

  // All that a step changes, with the prefixes "network.", "optimizer." and "average.".
  NamedTensors state() const;
  // Null without a moving average.
  const MovingAverage* average() const { return average_ ? &*average_ : nullptr; }

 private:
  Tensor trace_batch(const Samples& samples, const Tensor& rate);
  void trace_update(const Tensors& gradients, const Tensor& rate);

  const Network& network_;
  Recipe recipe_;
  Compute compute_;
  Ranks ranks_;
  Optimizer optimizer_;
  std::optional<GradientAccumulator> accumulator_;
  std::optional<MovingAverage> average_;
  Compiled batch_program_, update_program_, average_program_;
};

}  // namespace fovea
