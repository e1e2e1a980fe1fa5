#include "fovea/inference/scoring.h"

#include <set>

#include "fovea/base/text.h"
#include "fovea/data/image/image_file.h"
#include "fovea/data/listing.h"

namespace fovea {

bool is_folder_inside(const std::filesystem::path& set, const std::filesystem::path& name) {
  return name.is_relative() && !name.lexically_normal().string().starts_with("..") &&
         std::filesystem::is_directory(set / name);
}

std::vector<DataSet> scan_test_sets(const Paths& folders, const DataFolders& names) {
  std::vector<DataSet> sets;
  std::set<std::string> keys{kHeldOut};
  for (const std::string& name : distinct_names(folders)) {
    const std::filesystem::path& folder = folders[sets.size()];
    const auto if_inside = [&](const std::filesystem::path& part) {
      return is_folder_inside(folder, part) ? part : std::filesystem::path();
    };
    sets.push_back(scan_data_set(folder, {if_inside(names.images), if_inside(names.masks)}));
    // The name is a key in checkpoints, so it must be valid UTF-8 and no other set's.
    std::string& key = sets.back().name = printable(name);
    while (!keys.insert(key).second) key += '+';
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
