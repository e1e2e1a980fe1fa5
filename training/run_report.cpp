#include "fovea/training/run_report.h"

#include "fovea/base/file.h"
#include "fovea/metrics/results.h"

namespace fovea {
namespace {

namespace fs = std::filesystem;

constexpr int kRefreshSeconds = 10;

// Both the count of points and the steps behind each grow with the run.
int64_t smoothing_window(const History& history) {
  return std::max<int64_t>(1, std::lround(std::sqrt(history.steps())));
}

// The mean of the finite values in each window of steps.
Series window_means(std::string name, const std::vector<float>& values, int64_t window, double steps_per_unit) {
  Series series{std::move(name)};
  for (size_t first = 0; first < values.size(); first += window) {
    const size_t end = std::min<size_t>(first + window, values.size());
    series.x.push_back((first + 1 + end) / 2.0 / steps_per_unit);
    series.y.push_back(finite_mean(std::span(values).subspan(first, end - first)));
  }
  return series;
}

Plot loss_plot(const History& history, int64_t steps_per_epoch) {
  Plot plot{"Training loss", {"Epoch", 0.0}, {"Loss"}, {window_means("each step", history.losses, 1, steps_per_epoch)}};
  if (const int64_t window = smoothing_window(history); window > 1) {
    plot.series.push_back(window_means(fmt::format("mean of {}", window), history.losses, window, steps_per_epoch));
  }
  return plot;
}

Plot score_plot(const History& history, int64_t steps_per_epoch, const char* title, double Scores::*measure) {
  Plot plot{title, {"Epoch", 0.0}, {title}};
  for (const auto& [set, rows] : history.scores) {
    Series& series = plot.series.emplace_back(Series{.name = set, .markers = true});
    for (const auto& [step, scores] : rows) {
      series.x.push_back(static_cast<double>(step) / steps_per_epoch);
      series.y.push_back(scores.*measure);
    }
  }
  return plot;
}

Table scores_table(const History& history, int64_t steps_per_epoch) {
  Table table{.columns = score_columns({{"dataset"}, {"epoch", {}, 0}, {"step", {}, 0}}), .group_column = 0};
  for (const auto& [set, rows] : history.scores) {
    for (const auto& [step, scores] : rows) {
      const int64_t epoch = ceil_div(step, steps_per_epoch);
      table.rows.push_back(score_cells({set, static_cast<double>(epoch), static_cast<double>(step)}, scores));
    }
  }
  return table;
}

}  // namespace

// None of these files waits for the disk, since all can be made again from the checkpoint.
void RunReport::write(const fs::path& folder) const {
  Page page("Run " + folder_name(folder), running ? kRefreshSeconds : 0);
  page.paragraph(status);
  if (history.steps() > 0) {
    const Plot loss = loss_plot(history, steps_per_epoch);
    const Plot rate{
        "Learning rate", {"Epoch", 0.0}, {"Rate", 0.0}, {window_means("", history.rates, 1, steps_per_epoch)}};
    page.heading("Training");
    page.plots({loss, rate});
    write_file(folder / "loss.svg", to_svg(loss), Durable::no);
  }
  if (!history.scores.empty()) {
    const Table table = scores_table(history, steps_per_epoch);
    page.heading("Scores by epoch");
    page.plots({score_plot(history, steps_per_epoch, "S-measure", &Scores::sm),
                score_plot(history, steps_per_epoch, "MAE", &Scores::mae)});
    page.table(table);
    write_file(folder / "scores.csv", to_csv(table), Durable::no);
  }
  if (!samples.empty()) {
    page.heading("Predictions on " + sample_source);
    page.pictures({"Photo", "Mask", "Prediction"}, samples);
  }
  page.heading("Settings");
  page.preformatted(config);
  write_file(folder / "report.html", page.html(), Durable::no);
}

Plot overlay_losses(const Paths& runs, const std::vector<std::string>& names) {
  Plot plot{"Training loss", {"Step", 0.0}, {"Loss"}};
  for (size_t i = 0; i < runs.size(); ++i) {
    const History history = read_log(runs[i] / "log.csv");
    plot.series.push_back(window_means(names[i], history.losses, smoothing_window(history), 1));
  }
  return plot;
}

}  // namespace fovea
