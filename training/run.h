#pragma once

#include "fovea/data/training_data.h"
#include "fovea/optim/schedule.h"
#include "fovea/training/training_step.h"

namespace fovea {

// What the parts of one training run share.
struct Run {
  TrainOptions options;  // with the backbone, its weights and the precision filled in
  Compute compute;
  Console console;

  std::unique_ptr<TrainingData> data;
  std::vector<DataSet> scored_sets;  // the held-out pairs, if there are any, and then the test sets; on rank 0 alone

  std::function<std::shared_ptr<const Network>()> make_network;
  std::shared_ptr<const Network> network;
  std::unique_ptr<TrainingStep> step;

  Schedule schedule;
  int64_t steps_per_epoch = 1;
  int64_t total_steps = 0;
  int64_t pairs_per_step = 0;

  int64_t epoch_of(int64_t steps_done) const { return ceil_div(steps_done, steps_per_epoch); }
};

}  // namespace fovea
