#pragma once

#include <future>
#include <optional>

#include "fovea/training/run_folder.h"
#include "fovea/training/run_report.h"
#include "fovea/training/run_scorer.h"

namespace fovea {

// Does all that follows a training step: it logs the loss, stops a run that has diverged, and has scores, checkpoints
// and the report made when they are due. Files are written on other threads, and losses are read in bunches, so the
// device is seldom kept waiting. Under mpirun only rank 0 has one.
class RunMonitor {
 public:
  // `identity` is the checkpoints' metadata, and `history` what the run did before.
  RunMonitor(const Run& run, const RunFolder& folder, RunScorer& scorer, Metadata identity, History history);

  // Takes a step that may still be under way. Fails if the losses stay non-finite, or if a file could not be written.
  void add_step(const Tensor& loss, double rate);
  // Saves, whether or not the run has reached its end, and waits for every file.
  TrainResult finish();

 private:
  void collect_losses();
  void end_epoch();
  void score_or_warn();
  void save_if_fit();
  [[noreturn]] void fail_diverged(const std::string& sign);
  void take_snapshot();
  void save_snapshot() const;
  RunReport report(const std::string& status, bool running) const;

  const Run& run_;
  const RunFolder& folder_;
  RunScorer& scorer_;
  Metadata identity_;
  History history_;
  int64_t first_step_;
  Tensors unread_losses_;
  std::string config_;
  std::vector<PictureRow> samples_;
  std::optional<ProgressBar> bar_;
  Stopwatch since_start_, since_collected_, since_saved_, since_reported_, since_sampled_;

  bool save_due_ = false;
  Snapshot snapshot_;                     // While `saving_` runs, only it may use this and `identity_`.
  std::future<void> saving_, reporting_;  // Last, so that their threads end first.
};

}  // namespace fovea
