#include "fovea/training/history.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <sstream>

#include "fovea/base/file.h"

namespace fovea {
namespace {

constexpr std::string_view kScoresPrefix = "scores.";
constexpr std::string_view kLogHeader = "step,epoch,lr,loss";
constexpr int64_t kScoreColumns = 1 + kMeasures.size();  // the step, then the measures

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

}  // namespace

int64_t History::skipped_streak() const {
  return std::find_if(losses.rbegin(), losses.rend(), [](float loss) { return std::isfinite(loss); }) - losses.rbegin();
}

std::optional<int64_t> History::best_step() const {
  const auto held_out = scores.find(kHeldOut);
  if (held_out == scores.end() || held_out->second.empty()) return {};
  const auto worse = [](const auto& a, const auto& b) { return a.second.sm < b.second.sm; };
  return std::max_element(held_out->second.begin(), held_out->second.end(), worse)->first;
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
    const Shape shape{static_cast<int64_t>(rows.size()), kScoreColumns};
    named.push_back({std::string(kScoresPrefix) + set, Tensor::from(values, shape, Device::cpu())});
  }
  return named;
}

History History::take_from(Safetensors& file) {
  History history{take_values<float>(file, "history.loss", "F32", 1), take_values<float>(file, "history.lr", "F32", 1)};
  if (history.losses.size() != history.rates.size()) fail("{} is damaged: its history is uneven", file.source);
  std::vector<std::string> names;
  for (const auto& [name, tensor] : file.tensors) {
    if (name.starts_with(kScoresPrefix)) names.push_back(name);
  }
  for (const std::string& name : names) {
    const std::vector<double> values = take_values<double>(file, name, "F64", kScoreColumns);
    for (auto value = values.begin(); value != values.end();) {
      const double step = *value++;
      if (!(step >= 1 && step <= history.steps())) fail("{} is damaged: {} has step {}", file.source, name, step);
      Scores& row = history.scores[name.substr(kScoresPrefix.size())][static_cast<int64_t>(step)];
      for (const Measure& measure : kMeasures) row.*measure.value = *value++;
    }
  }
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
  std::istringstream lines(read_file(path));
  std::string line;
  if (!std::getline(lines, line) || !line.starts_with(kLogHeader))
    fail("{} is not a log of fovea-train", path.string());
  History history;
  while (std::getline(lines, line) && !lines.eof()) {
    std::array<float, 4> fields{};
    const char* next = line.data();
    const char* const end = next + line.size();
    for (float& field : fields) {
      const auto parsed = std::from_chars(next, end, field);
      if (parsed.ec != std::errc()) fail("{}, line {}: expected four numbers", path.string(), history.steps() + 2);
      next = parsed.ptr == end ? end : parsed.ptr + 1;
    }
    history.rates.push_back(fields[2]);
    history.losses.push_back(fields[3]);
  }
  return history;
}

}  // namespace fovea
