#pragma once

#include "fovea/metrics/measures.h"
#include "fovea/training/options.h"

namespace fovea {

struct Variant {
  std::string name;
  std::optional<TrainOptions> options;  // Unset for a variant that is not to be trained this time.
  std::map<std::string, std::map<std::string, double>> published;  // By the data set's slug, then by measure.
  std::string fallback;  // The name of the variant to suggest if this one's backbone cannot be had.
};

// A file of variants to train and compare; docs/experiments.md describes it.
struct Experiment {
  std::vector<Measure> measures;
  std::vector<Variant> variants;
};

// The variants whose names hold the text `only` get options; there is at least one. `flags` override the file.
Experiment read_experiment(const std::filesystem::path& file, const std::string& only, Assignments flags);

std::filesystem::path run_folder(const std::filesystem::path& out, const Variant& variant, int64_t seed);

// A name for a folder: "PVTv2 + DLRB" becomes "pvtv2-dlrb".
std::string slug(const std::string& name);

}  // namespace fovea
