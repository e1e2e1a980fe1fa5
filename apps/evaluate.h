#pragma once

#include "fovea/metrics/evaluation.h"
#include "fovea/runtime/compute.h"

namespace fovea {

// Checkpoints on `data`, or folders of `maps` against `folders.masks`.
struct EvalOptions {
  Paths weights;
  Paths data;
  Paths maps;
  DataLayout layout;
  std::filesystem::path json;
  std::filesystem::path out;
  int batch = 0;
  ComputeOptions compute;
  bool quiet = false;

  Settings settings();
};

// One evaluation for each method and data set. It writes `json` and `out` if they are given.
std::vector<Evaluation> evaluate_methods(const EvalOptions& options, const Assignments& model_flags = {});

}  // namespace fovea
