#pragma once

#include "fovea/metrics/evaluation.h"
#include "fovea/metrics/report/table.h"

namespace fovea {

// Where a function takes `measures`, none means all of them, and the speed and cost of checkpoints as well.

// A row for each method and data set. `to_text` of it is what fovea-eval prints.
Table results_table(std::span<const Evaluation> evaluations, std::span<const Measure> measures = {});

// {"results": [{"method", "dataset", "images", "mae", ...}]}
std::string results_json(std::span<const Evaluation> evaluations);

// Makes the folder, and fails if the results for these data sets would replace a file that is not Fovea's.
void prepare_results(const std::filesystem::path& folder, const std::vector<std::string>& datasets);

// Writes results.{json,csv,md,tex}, per_image.csv, curves.csv, five SVG plots for each data set and report.html, in
// place of any earlier results. JSON and CSV always hold every measure. The paper's table has
// its rows in the order of `methods`, if that is given. Returns the report's path.
std::filesystem::path write_results(const std::filesystem::path& folder, std::span<const Evaluation> evaluations,
                                    std::span<const Measure> measures = {},
                                    const std::vector<std::string>& methods = {});

}  // namespace fovea
