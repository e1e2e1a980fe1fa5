#include "fovea/apps/evaluate.h"

#include <algorithm>
#include <set>

#include "fovea/apps/benchmark.h"
#include "fovea/base/console.h"
#include "fovea/base/file.h"
#include "fovea/data/image/image_file.h"
#include "fovea/data/listing.h"
#include "fovea/inference/scoring.h"
#include "fovea/metrics/report/page.h"
#include "fovea/metrics/report/report.h"
#include "fovea/metrics/results.h"
#include "fovea/models/counts.h"
#include "fovea/runtime/runtime.h"
#include "fovea/training/options.h"

namespace fovea {
namespace {

namespace fs = std::filesystem;

std::string short_name(const fs::path& weights) {
  if (fs::is_directory(weights)) return folder_name(weights);
  return weights.stem() == "model" ? folder_name(fs::absolute(weights).parent_path()) : weights.stem().string();
}

// Before the work, not after it.
void prepare_outputs(const EvalOptions& options) {
  const fs::file_status json = fs::symlink_status(options.json);
  if (fs::exists(json) && options.json.extension() != ".json" &&
      !(fs::is_regular_file(json) && fs::is_empty(options.json))) {
    fail("--json would replace {}, which is no .json file", options.json.string());
  }
  if (options.json.has_parent_path()) fs::create_directories(options.json.parent_path());
  if (options.out.empty()) return;
  require_no_other_report(options.out, kEvaluationTitle);
  fs::create_directories(options.out);
}

std::vector<Evaluation> evaluate_checkpoints(const EvalOptions& options, const Assignments& model_flags) {
  const Console console{options.quiet};
  std::vector<DataSet> sets = scan_data_sets(options.data, options.layout);
  for (DataSet& set : sets) {
    if (!set.problems.empty()) check_data_set(set, options.compute.threads);  // Fails, with the unreadable files too.
    console.notes(set.notes);
  }
  const Compute compute = choose_compute(options.compute);
  console.note("Predicting on " + to_string(compute));
  std::multiset<std::string> names;
  for (const fs::path& weights : options.weights) names.insert(short_name(weights));

  std::vector<Evaluation> evaluations;
  for (const fs::path& weights : options.weights) {
    const std::string method = names.count(short_name(weights)) > 1 ? weights.string() : short_name(weights);
    const Model model = load_model(weights, compute.device, model_flags);
    const auto predictor = std::make_shared<Predictor>(model.network, model.spec.size, compute.dtype, options.batch);
    const int64_t multiply_adds = count_modules(*model.network, model.spec.size, 0)[0].multiply_adds;
    std::optional<double> speed;
    for (DataSet& set : sets) {
      ProgressBar bar(console, set.pairs.size());
      try {
        evaluations.push_back(score(*predictor, method, set, [&](size_t done) { bar.update(done, set.name); }));
      } catch (const Error&) {
        check_data_set(set, thread_count());  // If files are at fault, this names them all.
        throw;
      }
      if (!speed) speed = images_per_second(*predictor);
      evaluations.back().images_per_second = speed;
      evaluations.back().multiply_adds = multiply_adds;
      evaluations.back().map_of = [predictor](const Pair& pair) { return (*predictor)(read_photo(pair.image).rgb); };
    }
  }
  return evaluations;
}

std::vector<Evaluation> evaluate_map_folders(const EvalOptions& options) {
  DataLayout layout = options.layout;
  const fs::path folder = options.data.empty() ? std::exchange(layout.masks, {}) : options.data[0];
  const DataSet set = scan_data_set(folder, layout, Photos::kOptional);
  if (options.weights.empty()) Console{options.quiet}.notes(set.notes);
  std::vector<MapFolder> methods;
  for (const std::string& name : distinct_names(options.maps, set.name))
    methods.push_back({name, options.maps[methods.size()]});
  return evaluate_maps(methods, set, options.compute.threads);
}

}  // namespace

Settings EvalOptions::settings() {
  const Settings sources = {
      {"weights", &weights, "FILE", "Checkpoints to score: model.safetensors files, or runs' folders"},
      {"data", &data, "DIR", "Data sets to score them on"},
      {"maps", &maps, "DIR", "Folders of saliency maps to score, one for each method, against --masks or one --data"},
  };
  const Settings results = {
      {"json", &json, "FILE", "Write the scores here"},
      {"out", &out, "DIR", "Write JSON, CSV, Markdown and LaTeX tables, SVG plots and report.html here"},
      {"batch", &batch, "N", "Photos in one run of the network; 0 for what suits the device", 0, 1 << 12},
      {"quiet", &quiet, "", "Print no progress and no notes"},
  };
  return sources + layout.settings() + results + compute.settings();
}

std::vector<Evaluation> evaluate_methods(const EvalOptions& options, const Assignments& model_flags) {
  if (options.weights.empty() && options.maps.empty()) throw UsageError("give --weights or --maps");
  if (!options.weights.empty() && options.data.empty()) throw UsageError("--weights needs --data");
  if (!options.maps.empty() && (options.data.empty() ? options.layout.masks.empty() : options.data.size() > 1)) {
    throw UsageError("--maps needs --masks, or one --data");
  }
  prepare_outputs(options);

  std::vector<Evaluation> evaluations;
  if (!options.maps.empty()) evaluations = evaluate_map_folders(options);
  if (!options.weights.empty()) {
    for (Evaluation& one : evaluate_checkpoints(options, model_flags)) evaluations.push_back(std::move(one));
  }
  const Console console{options.quiet};
  console.notes(distinct_notes(evaluations));
  if (!options.json.empty()) write_file(options.json, results_json(evaluations));
  if (!options.out.empty()) console.note("Report: " + write_results(options.out, evaluations).string());
  return evaluations;
}

}  // namespace fovea
