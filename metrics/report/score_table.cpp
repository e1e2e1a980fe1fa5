#include "fovea/metrics/report/score_table.h"

#include <algorithm>

namespace fovea {
namespace {

// Where the name is in the list, to which it is added if it is new.
size_t place_of(const std::string& name, std::vector<std::string>& names) {
  if (std::ranges::find(names, name) == names.end()) names.push_back(name);
  return std::ranges::find(names, name) - names.begin();
}

}  // namespace

std::vector<Column> score_columns(std::vector<Column> leading, std::span<const Measure> measures) {
  for (const Measure& measure : measures) {
    leading.push_back({.title = std::string(measure.key),
                       .better = measure.higher_is_better ? Better::kHigher : Better::kLower,
                       .latex = std::string(measure.latex),
                       .heading = std::string(measure.heading)});
  }
  return leading;
}

std::vector<Cell> score_cells(std::vector<Cell> leading, const Scores& scores, std::span<const Measure> measures) {
  for (const Measure& measure : measures) leading.emplace_back(scores.*measure.value);
  return leading;
}

Table paper_table(std::span<const ScoreRow> scores, std::span<const Measure> measures) {
  std::vector<std::string> methods, sets;
  Table table{.columns = {{"Method"}}};
  for (const ScoreRow& score : scores) place_of(score.dataset, sets);
  for (const std::string& set : sets) {
    for (const Column& column : score_columns({}, measures)) table.columns.emplace_back(column).group = set;
  }
  for (const ScoreRow& score : scores) {
    const size_t row = place_of(score.method, methods);
    if (row == table.rows.size()) table.rows.emplace_back(table.columns.size(), "-").front() = score.method;
    std::ranges::copy(score.cells, &table.rows[row][1 + place_of(score.dataset, sets) * measures.size()]);
  }
  return table;
}

}  // namespace fovea
