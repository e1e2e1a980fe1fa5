#pragma once

#include "fovea/metrics/report/page.h"
#include "fovea/training/history.h"
#include "fovea/training/run.h"
#include "fovea/training/train.h"

namespace fovea {

// Runs the network in inference as it trains: it scores the data sets, keeps the weights of the best epoch, and makes
// the report's sample predictions.
class RunScorer {
 public:
  explicit RunScorer(const Run& run);

  // The training step's state and, with held-out pairs, the best epoch's weights under the prefix "best.".
  NamedTensors checkpointed_state() const;

  // Whether the weights pass `can_predict`, and so does their moving average if there is one.
  bool weights_can_predict();

  // Adds the scores that are due at the history's last step and that it lacks, so a resumed run catches up. A request
  // to stop makes it return early, with false.
  bool score_due(History& history);
  // Whether that has ever added any.
  bool has_scored() const { return has_scored_; }
  // After `score_due` at the last step.
  TrainResult result(const History& history);
  // The result of a run that ended after `steps`, computed from its model file alone.
  TrainResult result_of(const Safetensors& weights, int64_t steps);

  const std::string& sample_source() const { return samples_.name; }
  std::vector<PictureRow> samples();

 private:
  Predictor& current();
  Scores score_set(Predictor& predictor, const DataSet& set);

  const Run& run_;
  bool has_scored_ = false;
  DataSet samples_;                        // from the first scored set, or else from the training set
  std::vector<Image> training_photos_;     // a few, for `can_predict`
  std::shared_ptr<const Network> scored_;  // the trained network, or another that takes the moving average
  std::shared_ptr<const Network> best_;
  Predictor predictor_;
};

}  // namespace fovea
