#pragma once

#include <future>
#include <optional>

#include "fovea/training/judge.h"
#include "fovea/training/run_folder.h"
#include "fovea/training/run_report.h"

namespace fovea {

// Keeps the run's folder up with the steps: the log, scores, checkpoints and the report. Files are written on other
// threads, and losses are read in bunches, so the device is seldom kept waiting. Under mpirun only rank 0 has one.
class Recorder {
 public:
  // `identity` is the checkpoints' metadata, and `history` what the run did before.
  Recorder(const Run& run, const RunFolder& folder, Judge& judge, Metadata identity, History history);

  // Takes a step that may still be under way. Fails if the losses stay non-finite, or if a file could not be written.
  void add_step(const Tensor& loss, double rate);
  // Saves, whether or not the run has reached its end, and waits for every file.
  TrainResult finish();

 private:
  void collect_losses();
  void end_epoch();
  void score_or_warn();
  [[noreturn]] void fail_diverged();
  void take_snapshot();
  void save_snapshot() const;
  RunReport report(const std::string& status, bool running) const;

  const Run& run_;
  const RunFolder& folder_;
  Judge& judge_;
  Metadata identity_;
  History history_;
  int64_t first_step_;
  bool changed_ = false;  // since the checkpoint that the run began from
  Tensors unread_losses_;
  std::string config_;
  std::vector<PictureRow> samples_;
  std::optional<ProgressBar> bar_;
  Stopwatch since_start_, since_collected_, since_saved_, since_reported_, since_sampled_;

  bool save_due_ = false;
  Snapshot snapshot_;  // it and `identity_` are for `saving_` alone while that runs
  // The snapshot waits for one more finite step, so that weights that have just diverged never replace good ones.
  bool unproven_ = false;
  std::future<void> saving_, reporting_;  // Last, so that their threads end first.
};

}  // namespace fovea
