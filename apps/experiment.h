#pragma once

#include "fovea/base/settings.h"
#include "fovea/metrics/report/table.h"

namespace fovea {

// A file of variants to train and compare; docs/training.md describes it.
struct ExperimentOptions {
  std::filesystem::path file;
  int seeds = 1;
  std::string only;  // the variants whose names hold this text

  Settings settings();
};

// Trains each variant with each seed in `out`/<variant>/seed-N, where it continues or skips what was done before.
// `flags` are TrainOptions' settings, and override the file's. Gives the scores' mean and spread beside the published
// ones, and writes them as table.{csv,md,tex} and report.html. Under mpirun, only rank 0's table has rows.
Table run_experiment(const ExperimentOptions& options, const Assignments& flags);

}  // namespace fovea
