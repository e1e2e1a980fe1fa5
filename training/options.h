#pragma once

#include "fovea/data/data_set.h"
#include "fovea/inference/model_file.h"
#include "fovea/runtime/compute.h"

namespace fovea {

// What decides each step's update. The defaults are PASNet's; a run resumes only with the same recipe.
struct Recipe {
  int batch = 6;  // over all ranks
  std::string optimizer = "adam";
  double lr = 1e-4;
  int lr_step = 30;  // epochs between divisions of the rate by ten; 0 for none
  double weight_decay = 5e-4;
  double momentum = 0.9;
  bool augment = true;
  int64_t seed = 0;

  // What the papers did not use.
  NumberOrPath validation;  // the share of pairs to hold out, or a data set of its own
  int warmup = 0;           // steps
  bool cosine = false;      // takes the place of `lr_step`
  double backbone_lr_scale = 1;
  double clip = 0;
  int accumulate = 1;
  double ema = 0;
  std::string loss = "own";  // a name in `losses()`, or "own" for the network's `loss`

  Settings settings();
};

struct TrainOptions {
  OneOrMorePaths data;
  std::filesystem::path out;
  Paths test;
  DataLayout layout;

  ModelSpec model;
  std::string backbone_weights;  // a file, a hub id or "none"; empty for the backbone's ImageNet weights
  std::filesystem::path init;    // a model file, a run's folder or "default", which gives all weights
  Recipe recipe;

  // The run ends at whichever comes first; 0 sets no limit.
  int epochs = 40;
  int64_t steps = 0;

  ComputeOptions compute;
  bool resume = false;
  int test_every = 1;  // epochs
  double checkpoint_minutes = 5;
  double cache_gib = 4;
  bool quiet = false;

  // The defaults of a network in `networks()`: for "pasnet" and "paanet", their papers' recipes.
  static TrainOptions paper(const std::string& model);
  // The network's defaults, changed by the model flags in the `init` file and then by `assignments`.
  static TrainOptions from(const Assignments& assignments);

  Settings settings();
};

}  // namespace fovea
