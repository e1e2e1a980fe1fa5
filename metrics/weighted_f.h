#pragma once

#include "fovea/data/image/image.h"

namespace fovea {

// Margolin, Zelnik-Manor and Tal, "How to Evaluate Foreground Maps?", 2014. A level v of the map stands for
// (v - low) / (high - low). `truth` is 1 at `foreground` pixels, at least one, and 0 elsewhere.
double weighted_f_measure(const Image& map, int low, int high, const Image& truth, int64_t foreground);

}  // namespace fovea
