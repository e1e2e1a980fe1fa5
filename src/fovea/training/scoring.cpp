#include "fovea/training/scoring.h"

#include "fovea/data/image_file.h"
#include "fovea/data/listing.h"

namespace fovea {

std::vector<DataSet> scan_test_sets(const Paths& folders, const DataFolders& names) {
  std::vector<DataSet> sets;
  for (const std::string& name : distinct_names(folders)) {
    sets.push_back(scan_data_set(folders[sets.size()], names));
    sets.back().name = name;
  }
  return sets;
}

Evaluation score(Predictor& predictor, const std::string& method, const DataSet& set,
                 const std::function<void(size_t)>& progress) {
  Evaluator evaluator(method, set);
  predictor.for_each(
      set.pairs.size(), [&](size_t i) { return read_photo(set.pairs[i].image).rgb; },
      [&](size_t i, const Image& map) { evaluator.add(i, map); }, progress);
  return evaluator.finish();
}

}  // namespace fovea
