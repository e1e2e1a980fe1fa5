#pragma once

#include <functional>

#include "fovea/base/console.h"
#include "fovea/optim/schedule.h"
#include "fovea/training/training_step.h"

namespace fovea {

// What the parts of one training run share.
struct Run {
  TrainOptions options;  // with nothing left to choose
  Compute compute;
  Console console;

  std::function<std::shared_ptr<const Network>()> make_network;
  std::shared_ptr<const Network> network;
  std::unique_ptr<TrainingStep> step;

  Schedule schedule;
  int64_t steps_per_epoch = 1;
  int64_t total_steps = 0;
  int64_t pairs_per_step = 0;

  int64_t epoch_of(int64_t steps_done) const { return (steps_done + steps_per_epoch - 1) / steps_per_epoch; }
};

}  // namespace fovea
