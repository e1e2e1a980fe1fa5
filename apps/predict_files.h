#pragma once

#include <string>

#include "fovea/inference/predictor.h"

namespace fovea {

struct PredictOptions {
  std::filesystem::path weights = kReadyModel;
  Paths inputs;  // photos, and folders of them
  std::filesystem::path out;
  std::string format;  // empty for PNG, or for the format that `out` names
  bool cutout = false;
  std::string background;  // a colour or a picture's path; it implies `cutout`
  bool crop = false;       // it implies `cutout`
  double margin = CutOutOptions().margin;
  std::string features;  // a module's path
  int batch = 0;
  ComputeOptions compute;
  bool quiet = false;

  Settings settings();
};

struct PredictResult {
  size_t written = 0;
  size_t up_to_date = 0;
  size_t failed = 0;  // each was named on standard error
};

// Writes each output that is missing or out of date. A photo that cannot be read or written does not stop the others.
PredictResult predict_files(const PredictOptions& options, const Assignments& model_flags = {});

}  // namespace fovea
