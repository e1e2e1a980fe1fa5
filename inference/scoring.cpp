#include "fovea/inference/scoring.h"

#include "fovea/data/image/image_file.h"

namespace fovea {

Evaluation score(Predictor& predictor, const std::string& method, const DataSet& set,
                 const std::function<void(size_t)>& progress) {
  Evaluator evaluator(method, set);
  predictor.for_each(
      set.pairs.size(), [&](size_t i) { return read_photo(set.pairs[i].image).rgb; },
      [&](size_t i, const Image& map) { evaluator.add(i, map); }, progress);
  return evaluator.finish();
}

}  // namespace fovea
