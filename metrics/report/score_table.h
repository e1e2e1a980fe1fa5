#pragma once

#include "fovea/base/lists.h"
#include "fovea/metrics/measures.h"
#include "fovea/metrics/report/table.h"

namespace fovea {

// The `leading` columns and then one for each measure, and a row to match.
inline std::vector<Column> score_columns(std::vector<Column> leading, std::span<const Measure> measures = kMeasures) {
  for (const Measure& measure : measures) {
    leading.push_back({.title = std::string(measure.key),
                       .better = measure.higher_is_better ? Better::kHigher : Better::kLower,
                       .latex = std::string(measure.latex),
                       .heading = std::string(measure.heading)});
  }
  return leading;
}

inline std::vector<Cell> score_cells(std::vector<Cell> leading, const Scores& scores,
                                     std::span<const Measure> measures = kMeasures) {
  for (const Measure& measure : measures) leading.emplace_back(scores.*measure.value);
  return leading;
}

// One method's scores on one data set.
struct ScoreRow {
  std::string method;
  std::string dataset;
  std::vector<Cell> cells;  // One for each of the table's measures.
};

// The table that papers print: a row for each method, and a group of columns for each data set, both in the order in
// which they first appear. A method that was not scored on a set gets dashes there.
inline Table paper_table(std::span<const ScoreRow> scores, std::span<const Measure> measures) {
  std::vector<std::string> methods, sets;
  Table table{.columns = {{"Method"}}};
  for (const ScoreRow& score : scores) index_or_append(sets, score.dataset);
  for (const std::string& set : sets) {
    for (const Column& column : score_columns({}, measures)) table.columns.emplace_back(column).group = set;
  }
  for (const ScoreRow& score : scores) {
    const size_t row = index_or_append(methods, score.method);
    if (row == table.rows.size()) table.rows.emplace_back(table.columns.size(), "-").front() = score.method;
    std::ranges::copy(score.cells, &table.rows[row][1 + index_or_append(sets, score.dataset) * measures.size()]);
  }
  return table;
}

}  // namespace fovea
