#pragma once

#include "fovea/inference/predictor.h"
#include "fovea/metrics/evaluation.h"

// How a model is judged: how good its maps are, and whether it can give any.

namespace fovea {

// Scores the very maps that fovea-predict would write. `progress` may throw to end it.
Evaluation score(Predictor& predictor, const std::string& method, const DataSet& set,
                 const std::function<void(size_t done)>& progress = {});

// The rule for saving or exporting a model: its output must be finite, on a test picture and on any `photos`. A finite
// training loss does not show that. In training, batch norm divides by each batch's own statistics, which hides weights
// that have grown until they overflow in inference.
bool can_predict(Predictor& predictor, std::span<const Image> photos = {});

}  // namespace fovea
