#pragma once

#include <string>

#include "fovea/inference/predictor.h"

namespace fovea {

struct PredictOptions {
  std::filesystem::path weights;
  Paths inputs;  // photos, and folders of them
  std::filesystem::path out;
  bool cutout = false;
  std::string background;  // a colour; it implies `cutout`
  std::string features;    // a module's path
  int batch = 0;
  ComputeOptions compute;
  bool quiet = false;

  Settings settings();
};

struct PredictResult {
  size_t written = 0;
  size_t failed = 0;  // each was named on standard error
};

// Writes out/<stem>.png for each photo. One that cannot be read or written does not stop the others.
PredictResult predict_files(const PredictOptions& options, const Assignments& model_flags = {});

}  // namespace fovea
