#pragma once

#include "fovea/training/run.h"
#include "fovea/training/run_folder.h"

// What makes a run the same run, when it is resumed or repeated.

namespace fovea {

// The settings as config.toml has them.
std::string config_text(TrainOptions options);

// A checkpoint's metadata: the settings and the data, which must not change on resuming, and the device, threads and
// ranks, which may.
Metadata run_identity(const Run& run, int ranks);

// Fails, naming every difference, unless `saved` describes the same settings and training data as `identity`.
void check_same_run(const Run& run, const Metadata& identity, Metadata saved);

// Also fails if the checkpoint is past the run's end. Drops the scores of test sets that have changed, and copies into
// `identity` what only the checkpoint knows: where the run started, and the test sets that are now left out.
void check_continues(const Run& run, Metadata& identity, Checkpoint& checkpoint);

}  // namespace fovea
