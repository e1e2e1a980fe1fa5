#pragma once

#include <span>

#include "fovea/inference/predictor.h"

namespace fovea {

// The rule for saving or exporting a model: its output must be finite, on a test picture and on any RGB `photos` of the
// predictor's size. A finite training loss does not show that. In training, batch norm divides by each batch's own
// statistics, which hides weights that have grown until they overflow in inference.
bool can_predict(Predictor& predictor, std::span<const Image> photos = {});

}  // namespace fovea
