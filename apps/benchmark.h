#pragma once

#include "fovea/inference/predictor.h"

namespace fovea {

// Of the network alone, at the predictor's batch size.
double images_per_second(Predictor& predictor);

}  // namespace fovea
