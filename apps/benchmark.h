#pragma once

#include "fovea/inference/predictor.h"

namespace fovea {

// Of the network alone, at the predictor's batch size.
double images_per_second(Predictor& predictor);

// A kernel's floor is the time that its arithmetic or its memory traffic takes at these rates, whichever is longer.
struct Limits {
  double multiply_adds_per_second;
  double bytes_per_second;
};

// Three tables, slowest first: by kernel and shapes, by kind of kernel, and by module down to `depth` names.
std::string profile_tables(const Program& program, const std::vector<double>& seconds, const Limits& limits, int depth,
                           size_t max_rows);

}  // namespace fovea
