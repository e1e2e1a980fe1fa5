#pragma once

#include "fovea/inference/predictor.h"
#include "fovea/metrics/report/page.h"
#include "fovea/training/history.h"
#include "fovea/training/run.h"
#include "fovea/training/train.h"

namespace fovea {

// Scores a run's weights as it trains, and keeps those that are best on the held-out share.
class Judge {
 public:
  // `sets` may begin with the one named kHeldOut. Samples come from the first, or else from `training`.
  Judge(const Run& run, std::vector<DataSet> sets, const DataSet& training);

  // The best weights, with the prefix "best."; nothing without a held-out share.
  NamedTensors state() const;
  // For each set, "pairs.<name>" and a digest of its files.
  Metadata digests() const;

  // Adds the scores that are due at the history's last step and that it lacks, so a resumed run catches up. A request
  // to stop makes it return early, with false.
  bool score_due(History& history);
  // After `score_due` at the last step.
  TrainResult result(const History& history);

  const std::string& sample_source() const { return samples_.name; }
  std::vector<PictureRow> samples();

 private:
  Predictor& current();
  void add_score(Predictor& predictor, const DataSet& set, int64_t step, History& history) const;

  const Run& run_;
  std::vector<DataSet> sets_;
  DataSet samples_;
  std::shared_ptr<const Network> judged_;  // the trained network, or another that takes the moving average
  std::shared_ptr<const Network> best_;
  Predictor predictor_;
};

}  // namespace fovea
