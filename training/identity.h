#pragma once

#include "fovea/data/training_data.h"
#include "fovea/training/run.h"
#include "fovea/training/run_folder.h"

// What makes a run the same run, when it is resumed or repeated.

namespace fovea {

// The settings as config.toml has them.
std::string config_text(TrainOptions options);

// The sets that a run reads. `scored` has the held-out pairs first, if there are any, and then the test sets.
struct RunData {
  const TrainingData& training;
  const std::vector<DataSet>& scored;
};

// A checkpoint's metadata: the settings and the data, which must not change, and the things that only alter the last
// bits.
Metadata run_identity(const Run& run, const RunData& data, int ranks);

// Fails, naming every difference, unless `saved` describes the same settings and training data as `identity`.
void check_same_run(const Run& run, const RunData& data, const Metadata& identity, Metadata saved);

// Also fails if the checkpoint is past the run's end. Drops the scores of test sets that have changed, and copies into
// `identity` what only the checkpoint knows: where the run started, and the test sets that are now left out.
void check_continues(const Run& run, const RunData& data, Metadata& identity, Checkpoint& checkpoint);

}  // namespace fovea
