#pragma once

#include "fovea/inference/scoring.h"

namespace fovea {

// What a run has done so far. It is part of the checkpoint, so the logs can always be written again from it.
struct History {
  std::vector<float> losses;  // NaN for a step that was skipped
  std::vector<float> rates;
  std::map<std::string, std::map<int64_t, Scores>> scores;  // by data set, then by the steps done
  // The step that ended the epoch with the best held-out S-measure, or 0. The checkpoint keeps that epoch's weights.
  int64_t best_epoch_step = 0;

  int64_t steps() const { return static_cast<int64_t>(losses.size()); }
  // How many of the last steps were skipped.
  int64_t skipped_streak() const;
  // The step of best.safetensors: the best epoch's, or the last step if that scored higher. A run that ends within an
  // epoch is scored there too, but that score stops counting if the run goes on.
  std::optional<int64_t> best_step() const;

  // On the CPU, with the prefixes "history." and "scores.".
  NamedTensors tensors() const;
  // The names of the scores' columns, and the best epoch.
  Metadata metadata() const;
  // Reads both, and removes the tensors from `file`. Fails if they are damaged.
  static History take_from(Safetensors& file);
};

// NaN if no value is finite.
double finite_mean(std::span<const float> values);

// All of log.csv, and its rows after the first `first`.
std::string log_text(const History& history, int64_t steps_per_epoch);
std::string log_rows(const History& history, int64_t first, int64_t steps_per_epoch);
// The losses and rates in a log.csv. It may have been saved again by an editor, or still be growing.
History read_log(const std::filesystem::path& path);

}  // namespace fovea
