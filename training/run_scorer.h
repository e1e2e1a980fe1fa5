#pragma once

#include "fovea/base/stop_request.h"
#include "fovea/compiler/assign.h"
#include "fovea/metrics/report/page.h"
#include "fovea/training/history.h"
#include "fovea/training/run.h"
#include "fovea/training/train.h"

namespace fovea {

// Runs the network in inference as it trains: it scores the data sets, keeps the weights of the best epoch, and makes
// the report's sample predictions.
class RunScorer {
 public:
  explicit RunScorer(const Run& run)
      : run_(run),
        scored_(run.step->average() ? run.make_network() : run.network),
        best_(run.options.recipe.validation != 0 ? run.make_network() : nullptr),
        predictor_(scored_, run.options.model.size, run.compute.dtype) {
    const DataSet& training = run.data->set();
    const DataSet& source = run.scored_sets.empty() ? training : run.scored_sets[0];
    samples_.name = run.scored_sets.empty() ? "the training set" : source.name;
    const size_t count = std::min(kSampleCount, source.pairs.size());
    for (size_t i = 0; i < count; ++i) samples_.pairs.push_back(source.pairs[i * source.pairs.size() / count]);
    for (size_t i = 0; i < std::min(kCheckedPhotos, training.pairs.size()); ++i) {
      training_photos_.push_back(resize(read_photo(training.pairs[i].image).rgb, predictor_.size(), predictor_.size()));
    }
  }

  // The training step's state and, with held-out pairs, the best epoch's weights under the prefix "best.".
  NamedTensors checkpointed_state() const {
    return chained(best_ ? with_prefix("best.", best_->state()) : NamedTensors{}, run_.step->state());
  }

  // Whether the weights pass `can_predict`, and so does their moving average if there is one.
  bool weights_can_predict() {
    if (scored_ != run_.network) {
      assign(tensors_of(scored_->state()), tensors_of(run_.network->state()));
      if (!can_predict(predictor_, training_photos_)) return false;
    }
    return can_predict(current(), training_photos_);
  }

  // Adds the scores that are due at the history's last step and that it lacks, so a resumed run catches up. A request
  // to stop makes it return early, with false.
  bool score_due(History& history) try {
    const int64_t step = history.steps();
    const bool last = step == run_.total_steps, epoch_ends = step % run_.steps_per_epoch == 0;
    if (!last && !epoch_ends) return true;
    const bool tests_due = last || (run_.options.test_every > 0 && run_.epoch_of(step) % run_.options.test_every == 0);
    for (const DataSet& set : run_.scored_sets) {
      if (has_score(history, set, step) || (set.name != kHeldOut && !tests_due)) continue;
      history.scores[set.name][step] = score_set(current(), set);
      if (set.name == kHeldOut && epoch_ends && history.best_step() == step) {
        history.best_epoch_step = step;
        assign(tensors_of(best_->state()), tensors_of(scored_->state()));
      }
    }
    if (last && history.best_step().value_or(step) != step) {
      Predictor best(best_, run_.options.model.size, run_.compute.dtype);
      for (const DataSet& set : run_.scored_sets) {
        if (has_score(history, set, history.best_epoch_step)) continue;
        history.scores[set.name][history.best_epoch_step] = score_set(best, set);
      }
    }
    return true;
  } catch (const Stopped&) {
    return false;
  }

  // Whether that has ever added any.
  bool has_scored() const { return has_scored_; }

  // After `score_due` at the last step.
  TrainResult result(const History& history) {
    current();
    const int64_t step = history.best_step().value_or(history.steps());
    TrainResult result{.network = step == history.steps() ? scored_ : best_, .steps = history.steps()};
    for (const DataSet& set : run_.scored_sets)
      result.scores.push_back({set.name, history.scores.at(set.name).at(step)});
    return result;
  }

  // The result of a run that ended after `steps`, computed from its model file alone.
  TrainResult result_of(const Safetensors& weights, int64_t steps) {
    scored_->load(weights);
    TrainResult result{.network = scored_, .steps = steps};
    for (const DataSet& set : run_.scored_sets) result.scores.push_back({set.name, score_set(predictor_, set)});
    return result;
  }

  const std::string& sample_source() const { return samples_.name; }

  std::vector<PictureRow> samples() {
    std::vector<PictureRow> rows(samples_.pairs.size());
    try {
      current().for_each(
          rows.size(),
          [&](size_t i) {
            const Pair& pair = samples_.pairs[i];
            Image rgb = read_photo(pair.image).rgb;
            rows[i] = {pair.name, {thumbnail(rgb, kPictureSide), thumbnail(read_mask(pair), kPictureSide)}};
            return rgb;
          },
          [&](size_t i, const Image& map) { rows[i].pictures.push_back(thumbnail(map, kPictureSide)); });
    } catch (const Error& error) {
      run_.console.note("The report shows no predictions: {}", error.what());
      return {};
    }
    return rows;
  }

 private:
  static constexpr size_t kSampleCount = 6, kCheckedPhotos = 2;

  struct Stopped : std::exception {};

  // A stored row lacks the measures that are newer than it.
  static bool has_score(const History& history, const DataSet& set, int64_t step) {
    if (!history.scores.contains(set.name) || !history.scores.at(set.name).contains(step)) return false;
    const Scores& row = history.scores.at(set.name).at(step);
    return std::ranges::none_of(kMeasures, [&](const Measure& m) { return std::isnan(row.*m.value); });
  }

  Predictor& current() {
    if (scored_ != run_.network) assign(tensors_of(scored_->state()), tensors_of(run_.step->average()->averages()));
    return predictor_;
  }

  Scores score_set(Predictor& predictor, const DataSet& set) {
    ProgressBar bar(run_.console, set.pairs.size());
    const Scores scores = score(predictor, "", set, [&](size_t done) {
                            if (StopRequest::made()) throw Stopped();
                            bar.update(done, "scoring " + set.name);
                          }).scores;
    run_.console.note("  {}: sm {:.4f}, mae {:.4f}, max_f {:.4f}", set.name, scores.sm, scores.mae, scores.max_f);
    has_scored_ = true;
    return scores;
  }

  const Run& run_;
  bool has_scored_ = false;
  DataSet samples_;                        // from the first scored set, or else from the training set
  std::vector<Image> training_photos_;     // a few, for `can_predict`
  std::shared_ptr<const Network> scored_;  // the trained network, or another that takes the moving average
  std::shared_ptr<const Network> best_;
  Predictor predictor_;
};

}  // namespace fovea
