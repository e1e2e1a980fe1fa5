#include "fovea/metrics/evaluation.h"

#include <bit>
#include <cmath>
#include <deque>

#include "fovea/base/text.h"
#include "fovea/base/workers.h"

namespace fovea {
namespace {

// Steps of 1.5e-11, with room for 60 million images.
constexpr double kFixedPointOne = int64_t{1} << 36;

// A Measurement consists of doubles alone.
using Numbers = std::array<double, sizeof(Measurement) / sizeof(double)>;

// One method's maps of one set.
struct MapFiles {
  std::map<std::string, std::string> by_pair_name;
  size_t without_mask = 0;
};

// Adds the masks that have no map to the set's unpaired files.
MapFiles list_maps(const std::filesystem::path& folder, DataSet& set) {
  std::vector<ImageFile> files = list_images(folder);
  if (files.empty()) fail("{} holds no maps", folder.string());
  keep_one_per_stem(files, set.unpaired);
  const std::vector<std::string> names = mapped(set.pairs, &Pair::name);
  const std::vector<const ImageFile*> matches = match_stems(names, files);
  MapFiles maps;
  for (size_t i = 0; i < matches.size(); ++i) {
    if (matches[i] != nullptr) maps.by_pair_name[names[i]] = matches[i]->path;
    if (matches[i] == nullptr) set.unpaired.push_back(set.pairs[i].mask + ": no map for it in " + folder.string());
  }
  maps.without_mask = files.size() - maps.by_pair_name.size();
  return maps;
}

// A map that lies across its mask was made from a photo that EXIF turns, and resizing would squash it. A few published
// sets have photos and masks of crossed sizes, so a map passes if its photo is known and needed no turn.
Image read_map(const std::string& path, const Pair& pair, const Image& mask) {
  Image map = read_mask(path);
  if (map.width == mask.height && map.height == mask.width && !map.same_size(mask) &&
      (pair.image.empty() || stored_orientation(pair.image) != 1)) {
    fail("{} is {} x {}, and its mask lies across it. Give the set's photos with --data, and maybe --masks-drawn-on",
         path, map.width, map.height);
  }
  return map;
}

}  // namespace

Evaluator::Evaluator(std::string method, const DataSet& set)
    : evaluation_{.method = std::move(method), .dataset = set.name}, added_(set.pairs.size()) {
  require_no_problems(set);
  if (set.pairs.empty()) fail("the data set {} has no pairs to score", set.name);
  evaluation_.images.reserve(set.pairs.size());
  for (const Pair& pair : set.pairs) evaluation_.images.push_back({pair});
}

void Evaluator::add(size_t index, const Image& map) { add(index, map, read_mask(evaluation_.images.at(index).pair)); }

void Evaluator::add(size_t index, const Image& map, const Image& mask) {
  const bool fits = map.same_size(mask);
  const Measurement measured = fits ? measure(map, mask) : measure(resize(map, mask.width, mask.height), mask);
  const std::scoped_lock lock(mutex_);
  ImageScores& image = evaluation_.images.at(index);
  if (added_[index]) fail("{} was scored twice", image.pair.name);
  added_[index] = true;
  image.scores = measured.scores;
  resized_ += fits ? 0 : 1;
  const auto numbers = std::bit_cast<Numbers>(measured);
  for (size_t i = 0; i < numbers.size(); ++i) sums_[i] += std::llrint(numbers[i] * kFixedPointOne);
}

Evaluation Evaluator::finish() {
  const size_t count = added_.size();
  if (const size_t left_out = std::ranges::find(added_, false) - added_.begin(); left_out < count) {
    fail("{} was not scored", evaluation_.images[left_out].pair.mask);
  }
  Numbers means;
  for (size_t i = 0; i < means.size(); ++i) means[i] = sums_[i] / kFixedPointOne / count;
  auto mean = std::bit_cast<Measurement>(means);
  summarise_curves(mean);
  Evaluation evaluation = std::move(evaluation_);
  evaluation.scores = mean.scores;
  evaluation.curves = mean.curves;
  // Threshold 0 predicts every pixel, so only an empty mask has no F at all.
  const size_t empty = std::ranges::count(evaluation.images, 0.0, [](auto& image) { return image.scores.max_f; });
  if (empty > 0) evaluation.notes.push_back(empty_masks_note(evaluation.dataset, empty, count));
  if (resized_ > 0) {
    evaluation.notes.push_back(fmt::format("{} on {}: resized {} of {} to the mask's size", evaluation.method,
                                           evaluation.dataset, resized_, counted(count, "map")));
  }
  return evaluation;
}

std::vector<Evaluation> evaluate_maps(std::span<const MapFolder> methods, const DataSet& set, int threads) {
  // The problems are held back until all are known.
  const DataSet sound{set.name, set.pairs};
  DataSet faults = set;
  std::vector<MapFiles> files;
  std::deque<Evaluator> evaluators;
  for (const MapFolder& method : methods) {
    files.push_back(list_maps(method.folder, faults));
    evaluators.emplace_back(method.name, sound);
  }

  std::vector<std::vector<std::string>> errors(set.pairs.size());
  for_each_task(set.pairs.size(), threads, [&](size_t i) {
    const Pair& pair = set.pairs[i];
    const Image mask = try_read([&] { return read_mask(pair); }, errors[i]);
    for (size_t m = 0; m < files.size(); ++m) {
      const auto file = files[m].by_pair_name.find(pair.name);
      if (file == files[m].by_pair_name.end()) continue;
      const Image map = try_read([&] { return read_map(file->second, pair, mask); }, errors[i]);
      if (!map.empty() && !mask.empty()) evaluators[m].add(i, map, mask);
    }
  });
  for (const auto& lines : errors) append(faults.problems, lines);
  require_no_problems(faults);

  std::vector<Evaluation> evaluations;
  for (size_t m = 0; m < files.size(); ++m) {
    Evaluation& evaluation = evaluations.emplace_back(evaluators[m].finish());
    if (files[m].without_mask > 0) {
      evaluation.notes.push_back(fmt::format("{} on {}: left out {} without a mask", evaluation.method, set.name,
                                             counted(files[m].without_mask, "map")));
    }
    evaluation.map_of = [maps = files[m].by_pair_name](const Pair& pair) { return read_mask(maps.at(pair.name)); };
  }
  return evaluations;
}

}  // namespace fovea
