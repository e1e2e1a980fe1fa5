#pragma once

#include <span>
#include <string>
#include <vector>

#include "fovea/metrics/measures.h"
#include "fovea/metrics/report/table.h"

namespace fovea {

// The `leading` columns and then one for each measure, and a row to match.
std::vector<Column> score_columns(std::vector<Column> leading, std::span<const Measure> measures = kMeasures);
std::vector<Cell> score_cells(std::vector<Cell> leading, const Scores& scores,
                              std::span<const Measure> measures = kMeasures);

// One method's scores on one data set.
struct ScoreRow {
  std::string method;
  std::string dataset;
  std::vector<Cell> cells;  // One for each of the table's measures.
};

// The table that papers print: a row for each method, and a group of columns for each data set, both in the order in
// which they first appear. A method that was not scored on a set gets dashes there.
Table paper_table(std::span<const ScoreRow> scores, std::span<const Measure> measures);

}  // namespace fovea
