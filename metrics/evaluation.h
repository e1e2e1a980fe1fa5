#pragma once

#include <mutex>

#include "fovea/data/data_set.h"
#include "fovea/metrics/measures.h"

namespace fovea {

struct ImageScores {
  Pair pair;
  Scores scores;
};

// One method on one data set.
struct Evaluation {
  std::string method;
  std::string dataset;
  Scores scores;
  Curves curves;
  std::vector<ImageScores> images;  // In the set's order.
  std::vector<std::string> notes;   // What the user should be told, such as how many maps were resized.

  // For a checkpoint, set by the caller: tables get a column for each.
  std::optional<double> images_per_second;
  std::optional<double> multiply_adds;

  // Gives the method's map again, for the few pairs that the report shows. Unset, the report shows no maps.
  std::function<Image(const Pair&)> map_of;
};

// Collects the scores of one method's maps. It keeps no pixels and no image's curves.
class Evaluator {
 public:
  // Fails if the set has problems.
  Evaluator(std::string method, const DataSet& set);

  // Scores the map of set.pairs[index], resized to the mask if it differs. Threads may call this together and in any
  // order: the result has the same bits.
  void add(size_t index, const Image& map, const Image& mask);
  void add(size_t index, const Image& map);  // Reads the mask.

  // Fails if a pair was left out.
  Evaluation finish();

 private:
  Evaluation evaluation_;
  std::mutex mutex_;
  std::vector<bool> added_;
  // Of each number in a Measurement. They are in fixed point, where addition does not depend on its order.
  std::array<int64_t, sizeof(Measurement) / sizeof(double)> sums_{};
  int64_t resized_ = 0;
};

// A method's saved maps of one data set.
struct MapFolder {
  std::string name;
  std::filesystem::path folder;
};

// Scores each folder's maps against the set's masks. Missing and unreadable files are reported together.
std::vector<Evaluation> evaluate_maps(std::span<const MapFolder> methods, const DataSet& set, int threads = 0);

}  // namespace fovea
