#include "fovea/metrics/results.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "fovea/base/error.h"
#include "fovea/base/file.h"
#include "fovea/base/text.h"
#include "fovea/metrics/report/escape.h"
#include "fovea/metrics/report/report.h"

namespace fovea {
namespace {

std::string per_image_csv(std::span<const Evaluation> evaluations) {
  std::string csv = "method,dataset,image";
  for (const Measure& measure : kMeasures) csv += fmt::format(",{}", measure.key);
  for (const Evaluation& evaluation : evaluations) {
    for (const ImageScores& image : evaluation.images) {
      csv += fmt::format("\n{},{},{}", escape_csv(evaluation.method), escape_csv(evaluation.dataset),
                         escape_csv(image.pair.name));
      for (const Measure& measure : kMeasures) csv += fmt::format(",{:.8f}", image.scores.*measure.value);
    }
  }
  csv += '\n';
  return csv;
}

Table curves_table(std::span<const Evaluation> evaluations) {
  Table table{
      {{"method"}, {"dataset"}, {"threshold"}, {"precision"}, {"recall"}, {"false_positive_rate"}, {"f"}, {"e"}}};
  for (const Evaluation& evaluation : evaluations) {
    const Curves& curves = evaluation.curves;
    for (int t = 0; t < kThresholds; ++t) {
      table.rows.push_back({evaluation.method, evaluation.dataset, static_cast<double>(t), curves.precision[t],
                            curves.recall[t], curves.false_positive_rate[t], curves.f[t], curves.e[t]});
    }
  }
  return table;
}

// A data set's name as the start of a file name that no other set has.
std::string file_prefix(const std::string& name, std::set<std::string>& taken) {
  std::string prefix = printable(name);
  std::replace(prefix.begin(), prefix.end(), '/', '_');
  std::string unique = prefix;
  for (int copy = 2; !taken.insert(unique).second; ++copy) unique = fmt::format("{}-{}", prefix, copy);
  return unique;
}

}  // namespace

std::vector<Column> score_columns() {
  std::vector<Column> columns(kMeasures.size());
  std::transform(kMeasures.begin(), kMeasures.end(), columns.begin(), [](const Measure& measure) {
    return Column{.title = std::string(measure.key),
                  .better = measure.higher_is_better ? Better::kHigher : Better::kLower,
                  .latex = std::string(measure.latex)};
  });
  return columns;
}

std::vector<Cell> score_cells(const Scores& scores) {
  std::vector<Cell> cells(kMeasures.size());
  for (size_t i = 0; i < cells.size(); ++i) cells[i].value = scores.*kMeasures[i].value;
  return cells;
}

Table results_table(std::span<const Evaluation> evaluations) {
  Table table{.columns = score_columns(), .group_column = 1};
  table.columns.insert(table.columns.begin(), {{.title = "method", .latex = "Method"},
                                               {.title = "dataset", .latex = "Data set"},
                                               {.title = "images", .decimals = 0, .latex = "Images"}});
  Comparison ordered;
  for (const Comparison& methods : by_data_set(evaluations))
    ordered.insert(ordered.end(), methods.begin(), methods.end());
  for (const Evaluation* evaluation : ordered) {
    std::vector<Cell>& row = table.rows.emplace_back(score_cells(evaluation->scores));
    row.insert(row.begin(), {evaluation->method, evaluation->dataset, static_cast<double>(evaluation->images.size())});
  }
  const auto add_if_known = [&](const Column& column, std::optional<double> Evaluation::*figure, double unit) {
    if (std::none_of(ordered.begin(), ordered.end(), [&](const Evaluation* e) { return (e->*figure).has_value(); }))
      return;
    table.columns.push_back(column);
    for (size_t r = 0; r < ordered.size(); ++r) {
      const std::optional<double>& value = ordered[r]->*figure;
      table.rows[r].push_back(value ? Cell(*value / unit) : Cell());
    }
  };
  add_if_known({"images_per_s", Better::kHigher, 1, "Images/s"}, &Evaluation::images_per_second, 1);
  add_if_known({"gmacs", Better::kLower, 2, "GMACs"}, &Evaluation::multiply_adds, 1e9);
  return table;
}

std::string results_json(std::span<const Evaluation> evaluations) {
  using Json = nlohmann::ordered_json;
  Json results = Json::array();
  for (const Evaluation& evaluation : evaluations) {
    Json& entry = results.emplace_back();
    entry["method"] = printable(evaluation.method);
    entry["dataset"] = printable(evaluation.dataset);
    entry["images"] = evaluation.images.size();
    for (const Measure& measure : kMeasures) entry[std::string(measure.key)] = evaluation.scores.*measure.value;
    if (evaluation.images_per_second) entry["images_per_s"] = *evaluation.images_per_second;
    if (evaluation.multiply_adds) entry["multiply_adds"] = *evaluation.multiply_adds;
  }
  return Json{{"results", std::move(results)}}.dump(2) + '\n';
}

std::filesystem::path write_results(const std::filesystem::path& folder, std::span<const Evaluation> evaluations) {
  const Table table = results_table(evaluations);
  write_file(folder / "results.json", results_json(evaluations));
  write_file(folder / "results.csv", to_csv(table));
  write_file(folder / "results.md", to_markdown(table));
  write_file(folder / "results.tex", to_latex(table));
  write_file(folder / "per_image.csv", per_image_csv(evaluations));
  write_file(folder / "curves.csv", to_csv(curves_table(evaluations)));
  std::set<std::string> taken;
  for (const Comparison& methods : by_data_set(evaluations)) {
    const std::string prefix = file_prefix(methods[0]->dataset, taken);
    for (const NamedPlot& named : comparison_plots(methods)) {
      write_file(folder / fmt::format("{}-{}.svg", prefix, named.name), to_svg(named.plot));
    }
  }
  std::filesystem::path report = folder / "report.html";
  write_file(report, evaluation_report(evaluations));
  return report;
}

}  // namespace fovea
