#include "fovea/training/run_scorer.h"

#include <algorithm>
#include <cmath>

#include "fovea/base/stop_request.h"
#include "fovea/compiler/assign.h"

namespace fovea {
namespace {

constexpr size_t kSampleCount = 6, kCheckedPhotos = 2;

struct Stopped : std::exception {};

// A stored row lacks the measures that are newer than it.
bool has_score(const History& history, const DataSet& set, int64_t step) {
  if (!history.scores.contains(set.name) || !history.scores.at(set.name).contains(step)) return false;
  const Scores& row = history.scores.at(set.name).at(step);
  return std::ranges::none_of(kMeasures, [&](const Measure& m) { return std::isnan(row.*m.value); });
}

}  // namespace

RunScorer::RunScorer(const Run& run)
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

NamedTensors RunScorer::checkpointed_state() const {
  return chained(best_ ? with_prefix("best.", best_->state()) : NamedTensors{}, run_.step->state());
}

bool RunScorer::weights_can_predict() {
  if (scored_ != run_.network) {
    assign(tensors_of(scored_->state()), tensors_of(run_.network->state()));
    if (!can_predict(predictor_, training_photos_)) return false;
  }
  return can_predict(current(), training_photos_);
}

Predictor& RunScorer::current() {
  if (scored_ != run_.network) assign(tensors_of(scored_->state()), tensors_of(run_.step->average()->averages()));
  return predictor_;
}

Scores RunScorer::score_set(Predictor& predictor, const DataSet& set) {
  ProgressBar bar(run_.console, set.pairs.size());
  const Scores scores = score(predictor, "", set, [&](size_t done) {
                          if (StopRequest::made()) throw Stopped();
                          bar.update(done, "scoring " + set.name);
                        }).scores;
  run_.console.note("  {}: sm {:.4f}, mae {:.4f}, max_f {:.4f}", set.name, scores.sm, scores.mae, scores.max_f);
  has_scored_ = true;
  return scores;
}

bool RunScorer::score_due(History& history) try {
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

TrainResult RunScorer::result(const History& history) {
  current();
  const int64_t step = history.best_step().value_or(history.steps());
  TrainResult result{.network = step == history.steps() ? scored_ : best_, .steps = history.steps()};
  for (const DataSet& set : run_.scored_sets) result.scores.push_back({set.name, history.scores.at(set.name).at(step)});
  return result;
}

TrainResult RunScorer::result_of(const Safetensors& weights, int64_t steps) {
  scored_->load(weights);
  TrainResult result{.network = scored_, .steps = steps};
  for (const DataSet& set : run_.scored_sets) result.scores.push_back({set.name, score_set(predictor_, set)});
  return result;
}

std::vector<PictureRow> RunScorer::samples() {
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

}  // namespace fovea
