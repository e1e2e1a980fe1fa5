#include "fovea/training/history.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sstream>

#include "fovea/base/file.h"

namespace fovea {
namespace {

constexpr std::string_view kScoresPrefix = "scores.";
constexpr std::string_view kLogHeader = "step,epoch,lr,loss";
// The columns after the step in format version 1, which did not name them.
constexpr const char* kFirstMeasures =
    "mae sm max_f mean_f adaptive_f max_f_of_means weighted_f max_e mean_e adaptive_e auc";

template <typename T>
std::vector<T> take_values(Safetensors& file, const std::string& name, const char* type, int64_t row_length) {
  const auto entry = file.tensors.extract(name);
  if (entry.empty() || entry.mapped().type != type || entry.mapped().shape.count() % row_length != 0) {
    fail("{} is damaged: {} is missing or misshapen", file.source, name);
  }
  std::vector<T> values(entry.mapped().shape.count());
  if (!values.empty()) std::memcpy(values.data(), entry.mapped().bytes.data(), values.size() * sizeof(T));
  return values;
}

// A measure that is newer than the file stays NaN.
Scores scores_from(const std::vector<std::string>& columns, const double* values) {
  Scores scores;
  for (const Measure& measure : kMeasures) {
    const auto column = std::find(columns.begin(), columns.end(), measure.key);
    scores.*measure.value = column != columns.end() ? values[column - columns.begin()] : std::nan("");
  }
  return scores;
}

// Version 1 did not store it, and kept the weights with the best score of all.
int64_t stored_best_step(const Safetensors& file, const History& history) {
  const auto stored = file.metadata.find("best_epoch_step");
  if (!history.scores.contains(kHeldOut) || (stored != file.metadata.end() && stored->second == "0")) return 0;
  const std::map<int64_t, Scores>& rows = history.scores.at(kHeldOut);
  const auto worse = [](const auto& a, const auto& b) { return a.second.sm < b.second.sm; };
  if (stored == file.metadata.end()) return std::max_element(rows.begin(), rows.end(), worse)->first;
  const int64_t step = std::strtoll(stored->second.c_str(), nullptr, 10);
  if (!rows.contains(step)) fail("{} is damaged: its best epoch has no scores", file.source);
  return step;
}

}  // namespace

int64_t History::skipped_streak() const {
  return std::find_if(losses.rbegin(), losses.rend(), [](float loss) { return std::isfinite(loss); }) - losses.rbegin();
}

std::optional<int64_t> History::best_step() const {
  if (!scores.contains(kHeldOut)) return {};
  const std::map<int64_t, Scores>& rows = scores.at(kHeldOut);
  if (rows.contains(steps()) && (best_epoch_step == 0 || rows.at(steps()).sm > rows.at(best_epoch_step).sm))
    return steps();
  return best_epoch_step > 0 ? std::optional(best_epoch_step) : std::nullopt;
}

NamedTensors History::tensors() const {
  NamedTensors named{{"history.loss", Tensor::from(losses, {steps()}, Device::cpu())},
                     {"history.lr", Tensor::from(rates, {steps()}, Device::cpu())}};
  for (const auto& [set, rows] : scores) {
    if (rows.empty()) continue;
    std::vector<double> values;
    for (const auto& [step, row] : rows) {
      values.push_back(static_cast<double>(step));
      for (const Measure& measure : kMeasures) values.push_back(row.*measure.value);
    }
    const Shape shape{static_cast<int64_t>(rows.size()), 1 + kMeasures.size()};
    named.push_back({std::string(kScoresPrefix) + set, Tensor::from(values, shape, Device::cpu())});
  }
  return named;
}

Metadata History::metadata() const {
  std::string measures;
  for (const Measure& measure : kMeasures) measures += fmt::format("{}{}", measures.empty() ? "" : " ", measure.key);
  return {{"measures", measures}, {"best_epoch_step", std::to_string(best_epoch_step)}};
}

History History::take_from(Safetensors& file) {
  History history{take_values<float>(file, "history.loss", "F32", 1), take_values<float>(file, "history.lr", "F32", 1)};
  if (history.losses.size() != history.rates.size()) fail("{} is damaged: its history is uneven", file.source);
  std::istringstream measures(file.metadata.contains("measures") ? file.metadata.at("measures") : kFirstMeasures);
  const std::vector<std::string> columns(std::istream_iterator<std::string>(measures), {});
  for (const std::string& name : mapped(file.tensors, &StoredTensors::value_type::first)) {
    if (!name.starts_with(kScoresPrefix)) continue;
    const std::vector<double> values = take_values<double>(file, name, "F64", 1 + std::ssize(columns));
    for (size_t row = 0; row < values.size(); row += 1 + columns.size()) {
      const double step = values[row];
      if (!(step >= 1 && step <= history.steps())) fail("{} is damaged: {} has step {}", file.source, name, step);
      history.scores[name.substr(kScoresPrefix.size())][static_cast<int64_t>(step)] =
          scores_from(columns, values.data() + row + 1);
    }
  }
  history.best_epoch_step = stored_best_step(file, history);
  return history;
}

double finite_mean(std::span<const float> values) {
  double sum = 0, count = 0;
  for (const float value : values) {
    if (!std::isfinite(value)) continue;
    sum += value;
    ++count;
  }
  return count > 0 ? sum / count : std::nan("");
}

std::string log_rows(const History& history, int64_t first, int64_t steps_per_epoch) {
  std::string rows;
  for (int64_t step = first; step < history.steps(); ++step) {
    rows +=
        fmt::format("{},{},{},{}\n", step + 1, step / steps_per_epoch + 1, history.rates[step], history.losses[step]);
  }
  return rows;
}

std::string log_text(const History& history, int64_t steps_per_epoch) {
  return fmt::format("{}\n{}", kLogHeader, log_rows(history, 0, steps_per_epoch));
}

History read_log(const std::filesystem::path& path) {
  std::string text = read_file(path);
  std::replace(text.begin(), text.end(), '\r', '\n');
  std::erase_if(text, [](char letter) { return letter == '"' || letter == ' '; });
  std::istringstream lines(text);
  std::string line;
  if (!std::getline(lines, line) || line.find(kLogHeader) == std::string::npos) {  // A byte order mark may come first.
    fail("{} is not a log of fovea-train", path.string());
  }
  History history;
  while (std::getline(lines, line)) {
    if (line.empty()) continue;
    float rate = 0, loss = 0;
    if (std::sscanf(line.c_str(), "%*f,%*f,%f,%f", &rate, &loss) != 2) {
      if (lines.eof()) break;  // The last row is still being written.
      fail("{}, row {}: expected four numbers", path.string(), history.steps() + 1);
    }
    history.rates.push_back(rate);
    history.losses.push_back(loss);
  }
  return history;
}

}  // namespace fovea
