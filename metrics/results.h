#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "fovea/metrics/evaluation.h"
#include "fovea/metrics/report/table.h"

namespace fovea {

// A column for each of kMeasures, and the matching cells.
std::vector<Column> score_columns();
std::vector<Cell> score_cells(const Scores& scores);

// A row for each method and data set. `to_text` of it is what fovea-eval prints.
Table results_table(std::span<const Evaluation> evaluations);

// {"results": [{"method", "dataset", "images", "mae", ...}]}
std::string results_json(std::span<const Evaluation> evaluations);

// Creates the folder and writes results.{json,csv,md,tex}, per_image.csv, curves.csv, five SVG plots for each data set
// and report.html. Returns the report's path.
std::filesystem::path write_results(const std::filesystem::path& folder, std::span<const Evaluation> evaluations);

}  // namespace fovea
