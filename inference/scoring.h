#pragma once

#include "fovea/inference/predictor.h"
#include "fovea/metrics/evaluation.h"

namespace fovea {

// Scores the very maps that fovea-predict would write. `progress` may throw to end it.
Evaluation score(Predictor& predictor, const std::string& method, const DataSet& set,
                 const std::function<void(size_t done)>& progress = {});

}  // namespace fovea
