#pragma once

#include <string>

#include "fovea/inference/predictor.h"
#include "fovea/training/options.h"

namespace fovea {

struct BenchOptions {
  ModelSpec model;
  std::string job = "infer";
  int batch = 0;  // 0: the paper's for training, and 1 for inference
  int repeats = 7;
  ComputeOptions compute;

  bool profile = false;
  bool counts = false;
  std::string dump = "none";
  int depth = 1;
  int rows = 40;
  // The hardware's limits, for the profile's floors; 0 has them measured.
  double peak_gmacs = 0;
  double peak_gbs = 0;

  Settings settings();
};

// Times the program that training or prediction runs, on random weights and data, and gives the text to print. Its
// last line is JSON, unless only a dump is asked for.
std::string benchmark(BenchOptions options);

// Of the network alone, at the predictor's batch size.
double images_per_second(Predictor& predictor);

}  // namespace fovea
