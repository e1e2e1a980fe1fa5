#include "fovea/metrics/evaluation.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <memory>

#include "fovea/base/error.h"
#include "fovea/base/text.h"
#include "fovea/data/findings.h"
#include "fovea/data/listing.h"
#include "fovea/data/workers.h"

namespace fovea {
namespace {

// Steps of 1.5e-11, with room for 60 million images.
constexpr double kFixedPointOne = int64_t{1} << 36;

// Visits every number of a measurement with its position.
void for_each_number(Measurement& measurement, const auto& visit) {
  size_t position = 0;
  for (const Measure& measure : kMeasures) visit(position++, measurement.scores.*measure.value);
  Curves& curves = measurement.curves;
  for (Curve* curve : {&curves.precision, &curves.recall, &curves.false_positive_rate, &curves.f, &curves.e}) {
    for (double& value : *curve) visit(position++, value);
  }
}

using MapFiles = std::shared_ptr<const std::vector<ImageFile>>;

MapFiles list_maps(const std::filesystem::path& folder, const DataSet& masks, std::vector<std::string>& problems) {
  std::vector<ImageFile> files = list_images(folder);
  if (files.empty()) fail("{} holds no maps", folder.string());
  keep_one_per_stem(files, problems);
  for (const Pair& pair : masks.pairs) {
    if (find_stem(files, pair.name) == nullptr) {
      problems.push_back(fmt::format("{}: no map for it in {}", pair.mask, folder.string()));
    }
  }
  return std::make_shared<const std::vector<ImageFile>>(std::move(files));
}

}  // namespace

Evaluator::Evaluator(std::string method, const DataSet& set)
    : evaluation_{.method = std::move(method), .dataset = set.name, .coding = set.coding},
      added_(set.pairs.size()),
      sums_(sizeof(Measurement) / sizeof(double)) {
  require_no_problems(set);
  if (set.pairs.empty()) fail("the data set {} has no pairs to score", set.name);
  evaluation_.images.reserve(set.pairs.size());
  for (const Pair& pair : set.pairs) evaluation_.images.push_back({pair});
}

void Evaluator::add(size_t index, const Image& map) {
  add(index, map, read_mask(evaluation_.images.at(index).pair.mask, evaluation_.coding));
}

void Evaluator::add(size_t index, const Image& map, const Image& mask) {
  const bool fits = map.same_size(mask);
  Measurement measured = fits ? measure(map, mask) : measure(resize(map, mask.width, mask.height), mask);
  const std::scoped_lock lock(mutex_);
  ImageScores& image = evaluation_.images.at(index);
  if (added_[index]) fail("{} was scored twice", image.pair.name);
  added_[index] = true;
  image.scores = measured.scores;
  resized_ += fits ? 0 : 1;
  for_each_number(measured, [&](size_t i, double value) { sums_[i] += std::llrint(value * kFixedPointOne); });
}

Evaluation Evaluator::finish() {
  const size_t count = added_.size();
  if (const size_t left_out = std::find(added_.begin(), added_.end(), false) - added_.begin(); left_out < count) {
    fail("{} was not scored", evaluation_.images[left_out].pair.mask);
  }
  Measurement mean;
  for_each_number(mean, [&](size_t i, double& value) { value = sums_[i] / kFixedPointOne / count; });
  summarise_curves(mean);
  Evaluation evaluation = std::move(evaluation_);
  evaluation.scores = mean.scores;
  evaluation.curves = mean.curves;
  // Threshold 0 predicts every pixel, so only an empty mask has no F at all.
  const size_t empty = std::count_if(evaluation.images.begin(), evaluation.images.end(),
                                     [](const ImageScores& image) { return image.scores.max_f == 0; });
  if (empty > 0) evaluation.notes.push_back(empty_masks_note(evaluation.dataset, empty, count));
  if (resized_ > 0) {
    evaluation.notes.push_back(fmt::format("{} on {}: resized {} of {} to the mask's size", evaluation.method,
                                           evaluation.dataset, resized_, counted(count, "map")));
  }
  return evaluation;
}

std::vector<Evaluation> evaluate_maps(std::span<const std::filesystem::path> map_folders, const DataSet& masks,
                                      int threads) {
  DataSet checked = masks;
  std::vector<std::string> problems = std::exchange(checked.problems, {});  // Held back until all are known.
  std::vector<MapFiles> files;
  std::deque<Evaluator> evaluators;
  const std::vector<std::string> methods = distinct_names(map_folders, masks.name);
  for (size_t m = 0; m < methods.size(); ++m) {
    files.push_back(list_maps(map_folders[m], masks, problems));
    evaluators.emplace_back(methods[m], checked);
  }

  Findings unreadable;
  for_each_task(masks.pairs.size(), threads, [&](size_t i) {
    const Pair& pair = masks.pairs[i];
    const Image mask = unreadable.attempt(i, [&] { return read_mask(pair.mask, masks.coding); });
    for (size_t m = 0; m < files.size(); ++m) {
      const ImageFile* file = find_stem(*files[m], pair.name);
      if (file == nullptr) continue;
      const Image map = unreadable.attempt(i, [&] { return read_mask(file->path); });
      if (!map.empty() && !mask.empty()) evaluators[m].add(i, map, mask);
    }
  });
  unreadable.append_to(problems);
  checked.problems = std::move(problems);
  require_no_problems(checked);

  std::vector<Evaluation> evaluations;
  for (size_t m = 0; m < files.size(); ++m) {
    Evaluation& evaluation = evaluations.emplace_back(evaluators[m].finish());
    evaluation.map_of = [maps = files[m]](const Pair& pair) { return read_mask(find_stem(*maps, pair.name)->path); };
    if (const size_t extra = files[m]->size() - masks.pairs.size(); extra > 0) {
      evaluation.notes.push_back(
          fmt::format("{}: left out {} without a mask", evaluation.method, counted(extra, "map")));
    }
  }
  return evaluations;
}

}  // namespace fovea
