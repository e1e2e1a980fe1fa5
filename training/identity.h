#pragma once

#include "fovea/training/run.h"
#include "fovea/training/run_folder.h"

// What makes a run the same run, when it is resumed or repeated.

namespace fovea {

// The settings as config.toml has them.
std::string config_text(TrainOptions options);

// A checkpoint's metadata: the settings that must not change, and the things that only alter the last bits.
Metadata run_identity(const Run& run, const std::string& data_fingerprint, int ranks);

// Fails, naming every difference, unless `run` continues the checkpoint's. Drops the scores of test sets that changed,
// and adds to `identity` the digests of those that are left out, whose scores stay.
void check_continues(const Run& run, Metadata& identity, Checkpoint& checkpoint);

}  // namespace fovea
