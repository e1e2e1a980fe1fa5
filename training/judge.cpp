#include "fovea/training/judge.h"

#include "fovea/base/stop_request.h"
#include "fovea/compiler/assign.h"
#include "fovea/data/image/image_file.h"
#include "fovea/inference/scoring.h"

namespace fovea {
namespace {

constexpr size_t kSampleCount = 6;
constexpr int kSampleSide = 256;

struct Stopped : std::exception {};

bool has_score(const History& history, const DataSet& set, int64_t step) {
  return history.scores.contains(set.name) && history.scores.at(set.name).contains(step);
}

}  // namespace

Judge::Judge(const Run& run, std::vector<DataSet> sets, const DataSet& training)
    : run_(run),
      sets_(std::move(sets)),
      judged_(run.step->average() ? run.make_network() : run.network),
      best_(run.options.recipe.validation > 0 ? run.make_network() : nullptr),
      predictor_(judged_, run.options.model.size, run.compute.dtype) {
  const DataSet& source = sets_.empty() ? training : sets_[0];
  samples_ = {.name = sets_.empty() ? "the training set" : source.name};
  const size_t count = std::min(kSampleCount, source.pairs.size());
  for (size_t i = 0; i < count; ++i) samples_.pairs.push_back(source.pairs[i * source.pairs.size() / count]);
}

NamedTensors Judge::state() const { return best_ ? with_prefix("best.", best_->state()) : NamedTensors{}; }

Metadata Judge::digests() const {
  Metadata digests;
  for (const DataSet& set : sets_) {
    if (set.name == kHeldOut) continue;
    uint64_t digest = 0;
    for (const Pair& pair : set.pairs) {
      digest = random_key({digest, std::filesystem::file_size(pair.image), std::filesystem::file_size(pair.mask)});
    }
    digests["pairs." + set.name] = fmt::format("{:016x}", digest);
  }
  return digests;
}

Predictor& Judge::current() {
  if (judged_ != run_.network) assign(tensors_of(judged_->state()), tensors_of(run_.step->average()->averages()));
  return predictor_;
}

void Judge::add_score(Predictor& predictor, const DataSet& set, int64_t step, History& history) const {
  ProgressBar bar(run_.console, set.pairs.size());
  const Scores scores = score(predictor, "", set, [&](size_t done) {
                          if (StopRequest::made()) throw Stopped();
                          bar.update(done, "scoring " + set.name);
                        }).scores;
  history.scores[set.name][step] = scores;
  run_.console.note(
      fmt::format("  {}: sm {:.4f}, mae {:.4f}, max_f {:.4f}", set.name, scores.sm, scores.mae, scores.max_f));
}

bool Judge::score_due(History& history) try {
  const int64_t step = history.steps();
  const bool last = step == run_.total_steps;
  if (!last && step % run_.steps_per_epoch != 0) return true;
  const bool tests_due = last || (run_.options.test_every > 0 && run_.epoch_of(step) % run_.options.test_every == 0);
  for (const DataSet& set : sets_) {
    if (has_score(history, set, step) || (set.name != kHeldOut && !tests_due)) continue;
    add_score(current(), set, step, history);
    if (set.name == kHeldOut && history.best_step() == step) {
      assign(tensors_of(best_->state()), tensors_of(judged_->state()));
    }
  }
  if (last && best_) {
    Predictor best(best_, run_.options.model.size, run_.compute.dtype);
    for (const DataSet& set : sets_) {
      if (!has_score(history, set, *history.best_step())) add_score(best, set, *history.best_step(), history);
    }
  }
  return true;
} catch (const Stopped&) {
  return false;
}

TrainResult Judge::result(const History& history) {
  current();
  TrainResult result{.network = best_ ? best_ : judged_, .steps = history.steps()};
  for (const DataSet& set : sets_) {
    result.scores.push_back({set.name, history.scores.at(set.name).at(history.best_step().value_or(history.steps()))});
  }
  return result;
}

std::vector<PictureRow> Judge::samples() {
  std::vector<PictureRow> rows(samples_.pairs.size());
  try {
    current().for_each(
        rows.size(),
        [&](size_t i) {
          const Pair& pair = samples_.pairs[i];
          Image rgb = read_photo(pair.image).rgb;
          rows[i] = {pair.name, {thumbnail(rgb, kSampleSide), thumbnail(read_mask(pair), kSampleSide)}};
          return rgb;
        },
        [&](size_t i, const Image& map) { rows[i].pictures.push_back(thumbnail(map, kSampleSide)); });
  } catch (const Error& error) {
    run_.console.note(fmt::format("The report shows no predictions: {}", error.what()));
    return {};
  }
  return rows;
}

}  // namespace fovea
