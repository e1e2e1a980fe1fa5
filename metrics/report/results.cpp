#include "fovea/metrics/report/results.h"

#include <nlohmann/json.hpp>
#include <set>

#include "fovea/base/file.h"
#include "fovea/base/text.h"
#include "fovea/metrics/report/escape.h"
#include "fovea/metrics/report/output_folder.h"
#include "fovea/metrics/report/report.h"
#include "fovea/metrics/report/score_table.h"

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

// The plots' files, set by set. Sets whose names would give one file name are numbered.
std::vector<std::string> plot_files(const std::vector<std::string>& datasets) {
  std::vector<std::string> files;
  std::set<std::string> taken;
  for (const std::string& dataset : datasets) {
    std::string name = printable(dataset);
    std::ranges::replace(name, '/', '_');
    std::string prefix = name;
    for (int copy = 2; !taken.insert(prefix).second; ++copy) prefix = fmt::format("{}-{}", name, copy);
    for (const char* plot : kPlotNames) files.push_back(fmt::format("{}-{}.svg", prefix, plot));
  }
  return files;
}

// The earlier results.json names the sets. Plots that the user has renamed or edited stay.
void remove_earlier_plots(const OutputFolder& folder) {
  if (!std::filesystem::exists(folder.path / "results.json")) return;
  auto earlier = nlohmann::json::parse(read_file(folder.path / "results.json"), nullptr, false);
  if (!earlier.is_object()) return;
  std::set<std::string> datasets;
  for (const auto& entry : earlier["results"]) datasets.insert(entry.value("dataset", ""));
  for (const std::string& file : plot_files({datasets.begin(), datasets.end()})) folder.remove_if_own(file);
}

// Adds the checkpoints' speed and cost. The table's rows must be those of `evaluations`.
void add_costs(Table& table, const Comparison& evaluations, const std::string& group = {}) {
  const auto add_if_known = [&](const Column& column, std::optional<double> Evaluation::*figure, double unit) {
    if (std::ranges::none_of(evaluations, [&](const Evaluation* one) { return (one->*figure).has_value(); })) return;
    table.columns.push_back(column);
    for (size_t r = 0; r < evaluations.size(); ++r) {
      const std::optional<double>& value = evaluations[r]->*figure;
      table.rows[r].push_back(value ? Cell(*value / unit) : Cell());
    }
  };
  add_if_known({"images_per_s", Better::kHigher, 1, "", "Images/s", group}, &Evaluation::images_per_second, 1);
  add_if_known({"gmacs", Better::kLower, 2, "", "GMACs", group}, &Evaluation::multiply_adds, 1e9);
}

std::span<const Measure> all_if_none(std::span<const Measure> given) { return given.empty() ? kMeasures : given; }

Table comparison_table(std::span<const Evaluation> evaluations, std::span<const Measure> measures,
                       const std::vector<std::string>& methods) {
  std::vector<ScoreRow> rows;
  Comparison firsts;  // Of each method.
  std::map<std::string, std::set<std::string>> sets_of;
  for (const Evaluation& evaluation : evaluations) {
    if (!sets_of.contains(evaluation.method)) firsts.push_back(&evaluation);
    std::string set = evaluation.dataset;
    while (!sets_of[evaluation.method].insert(set).second) set += '+';  // Two sets may have one name.
    rows.push_back({evaluation.method, set, score_cells({}, evaluation.scores, all_if_none(measures))});
  }
  Table table = paper_table(rows, all_if_none(measures));
  if (measures.empty()) add_costs(table, firsts, "Speed and cost");
  std::ranges::stable_sort(table.rows, {}, [&](const auto& row) { return std::ranges::find(methods, row[0].text); });
  return table;
}

}  // namespace

Table results_table(std::span<const Evaluation> evaluations, std::span<const Measure> measures) {
  Table table{.columns = score_columns({{"method"}, {"dataset"}, {"images", {}, 0}}, all_if_none(measures)),
              .group_column = 1};
  Comparison ordered;
  for (const Comparison& methods : by_data_set(evaluations)) append(ordered, methods);
  for (const Evaluation* one : ordered) {
    const auto images = static_cast<double>(one->images.size());
    table.rows.push_back(score_cells({one->method, one->dataset, images}, one->scores, all_if_none(measures)));
  }
  if (measures.empty()) add_costs(table, ordered);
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

void prepare_results(const std::filesystem::path& folder, const std::vector<std::string>& datasets) {
  const OutputFolder out{folder, kEvaluationTitle};
  out.prepare(
      {"report.html", "results.json", "results.csv", "results.md", "results.tex", "per_image.csv", "curves.csv"});
  out.prepare(plot_files(datasets));
}

std::filesystem::path write_results(const std::filesystem::path& folder, std::span<const Evaluation> evaluations,
                                    std::span<const Measure> measures, const std::vector<std::string>& methods) {
  std::vector<std::string> datasets;
  std::vector<Plot> plots;
  for (const Comparison& comparison : by_data_set(evaluations)) {
    datasets.push_back(comparison[0]->dataset);
    append(plots, comparison_plots(comparison));
  }
  prepare_results(folder, datasets);
  const OutputFolder out{folder, kEvaluationTitle};
  remove_earlier_plots(out);
  const Table table = comparison_table(evaluations, measures, methods);
  out.write("results.json", results_json(evaluations));
  out.write("results.csv", to_csv(results_table(evaluations)));
  out.write("results.md", to_markdown(table));
  out.write("results.tex", to_latex(table));
  out.write("per_image.csv", per_image_csv(evaluations));
  out.write("curves.csv", to_csv(curves_table(evaluations)));
  const std::vector<std::string> files = plot_files(datasets);
  for (size_t i = 0; i < plots.size(); ++i) out.write(files[i], to_svg(plots[i]));
  return out.write("report.html", evaluation_report(table, evaluations));
}

}  // namespace fovea
