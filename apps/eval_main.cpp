#include "fovea/apps/benchmark.h"
#include "fovea/apps/command.h"
#include "fovea/apps/mains.h"
#include "fovea/base/file.h"
#include "fovea/base/text.h"
#include "fovea/base/workers.h"
#include "fovea/inference/scoring.h"
#include "fovea/metrics/report/output_folder.h"
#include "fovea/metrics/report/report.h"
#include "fovea/metrics/report/results.h"
#include "fovea/models/counts.h"

namespace fovea {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

struct EvalOptions {
  Paths weights, maps, data;
  DataLayout layout;
  Paths measures;  // Keys, in the only type of list that a setting can have.
  fs::path json, out;
  int batch = 0;
  ComputeOptions compute;

  Settings settings() {
    const Settings sources = {
        {"weights", &weights, "[NAME=]FILE",
         "Checkpoints to score: model.safetensors files, runs' folders, or default"},
        {"maps", &maps, "[NAME=]DIR",
         "Methods to score: each a folder of saliency maps, or of one such for each data set"},
        {"data", &data, "[NAME=]DIR",
         "Data sets to score them on. For maps alone they need no photos, and --masks may stand for one"},
    };
    const Settings results = {
        {"measures", &measures, "KEY", "The tables' columns, such as mae sm max_f; by default all"},
        {"json", &json, "FILE", "Write the scores here"},
        {"out", &out, "DIR", "Write JSON, CSV, Markdown and LaTeX tables, SVG plots and report.html here"},
        {"batch", &batch, "N", "Photos in one run of the network; 0 for what suits the device", 0, 1 << 12},
    };
    return sources + layout.settings() + results + compute.settings();
  }
};

// Takes the NAME= off each path that has one, and gives the names. Both may hold '=', as in k=3=runs/lr=0.1.
Names take_names(Paths& paths) {
  Names names;
  for (fs::path& path : paths) {
    const std::string text = path;
    size_t sign = fs::exists(path) ? std::string::npos : text.find('=');
    while (sign != text.rfind('=') && sign != std::string::npos && !fs::exists(text.substr(sign + 1)))
      sign = text.find('=', sign + 1);
    names.push_back(sign == std::string::npos ? "" : text.substr(0, sign));
    if (sign != std::string::npos) path = text.substr(sign + 1);
  }
  return names;
}

// Fills in the names that were not given: the short one if no other has it, and else the path.
void complete_names(Names& names, const Names& short_names, const Paths& paths) {
  std::multiset<std::string> wanted;
  for (size_t i = 0; i < names.size(); ++i) wanted.insert(names[i].empty() ? short_names[i] : names[i]);
  std::set<std::string> taken;
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i].empty()) names[i] = wanted.count(short_names[i]) == 1 ? short_names[i] : paths[i].string();
    if (!taken.insert(names[i]).second) fail<UsageError>("'{}' is given twice; NAME=PATH tells two apart", names[i]);
  }
}

std::string short_name(const fs::path& weights) {
  if (fs::is_directory(weights)) return folder_name(weights);
  return weights.stem() == "model" ? folder_name(fs::absolute(weights).parent_path()) : weights.stem().string();
}

// For each set, the methods that have maps of it. Few methods publish maps of every set.
std::vector<std::vector<MapFolder>> find_maps(const Paths& folders, const Names& methods, const Names& sets) {
  std::vector<std::vector<MapFolder>> maps_by_set(sets.size());
  for (size_t m = 0; m < folders.size(); ++m) {
    Names inside = subfolders(folders[m]), lacking;
    for (size_t s = 0; s < sets.size(); ++s) {
      const auto key = [](const std::string& folder) { return lower_case(folder_name(folder)); };
      const auto found = std::ranges::find(inside, key(sets[s]), key);
      if (found == inside.end() && sets.size() > 1) {
        lacking.push_back(sets[s]);
      } else {
        maps_by_set[s].push_back({methods[m], found == inside.end() ? folders[m] : fs::path(*found)});
      }
    }
    const std::string complaint =
        fmt::format("{} has no folder of maps for:{}", folders[m].string(), indented_lines(lacking));
    if (lacking.size() == sets.size()) throw Error(complaint);
    if (!lacking.empty()) command_console().note(complaint);
  }
  return maps_by_set;
}

void score_model(const Model& model, const std::string& name, DType dtype, int batch, std::vector<DataSet>& sets,
                 std::vector<Evaluation>& evaluations) {
  const auto predictor = std::make_shared<Predictor>(model.network, model.spec.size, dtype, batch);
  const int64_t multiply_adds = count_modules(*model.network, model.spec.size, 0)[0].multiply_adds;
  std::optional<double> speed;
  for (DataSet& set : sets) {
    ProgressBar bar(command_console(), set.pairs.size());
    try {
      evaluations.push_back(score(*predictor, name, set, [&](size_t done) { bar.update(done, set.name); }));
    } catch (const Error&) {
      check_data_set(set);  // If files are at fault, this names them all.
      throw;
    }
    if (!speed) speed = images_per_second(*predictor);
    evaluations.back().images_per_second = speed;
    evaluations.back().multiply_adds = multiply_adds;
    evaluations.back().map_of = [predictor](const Pair& pair) { return (*predictor)(read_photo(pair.image).rgb); };
  }
}

void score_methods(EvalOptions options, const Assignments& model_flags) {
  const Console console = command_console();
  const auto measures = mapped(options.measures, [](const fs::path& key) { return find_measure(key); });
  if (options.compute.threads > 0) set_thread_count(options.compute.threads);
  // Without --data, the set is the folder of masks, or the one above it if --images names photos too.
  if (fs::path& masks = options.layout.masks; options.data.empty()) {
    options.data = {options.layout.images.empty() ? std::exchange(masks, {}) : (masks / "..").lexically_normal()};
    if (!masks.empty()) masks = fs::absolute(masks);
  }
  Names set_names = take_names(options.data), methods = take_names(options.maps);
  append(methods, take_names(options.weights));

  std::vector<DataSet> sets =
      scan_data_sets(options.data, options.layout, options.weights.empty() ? Photos::kOptional : Photos::kNeeded);
  const Names folder_names = mapped(sets, &DataSet::name);
  for (DataSet& set : sets) {
    console.notes(set.notes);
    console.notes(std::exchange(set.doubts, {}));
    const bool is_sound = set.unpaired.empty() && set.problems.empty();
    if (!is_sound && !options.weights.empty()) check_data_set(set);  // Fails, with the unreadable files too.
  }
  complete_names(set_names, folder_names, options.data);
  Names short_names = distinct_names(options.maps, sets[0].name);
  Paths paths = options.maps;
  for (const fs::path& weights : options.weights) short_names.push_back(short_name(paths.emplace_back(weights)));
  complete_names(methods, short_names, paths);

  const std::vector<std::vector<MapFolder>> maps_by_set = find_maps(options.maps, methods, folder_names);
  if (!options.json.empty()) require_replaceable_json(options.json);
  if (!options.out.empty()) prepare_results(options.out, set_names);

  // Every checkpoint is loaded before anything is scored, so that a bad one costs no work.
  const Compute compute = options.weights.empty() ? Compute() : choose_compute(options.compute);
  if (!options.weights.empty()) console.note("Predicting on " + to_string(compute));
  const auto load = [&](const fs::path& file) { return load_model(file, compute.device, model_flags, console); };
  const std::vector<Model> models = mapped(options.weights, load);

  std::vector<Evaluation> evaluations;
  for (size_t s = 0; s < sets.size(); ++s) {
    sets[s].name = set_names[s];
    if (maps_by_set[s].empty()) continue;
    for (Evaluation& one : evaluate_maps(maps_by_set[s], sets[s])) evaluations.push_back(std::move(one));
  }
  for (size_t m = 0; m < models.size(); ++m)
    score_model(models[m], methods[options.maps.size() + m], compute.dtype, options.batch, sets, evaluations);
  std::ranges::stable_sort(evaluations, {}, [&](auto& one) { return std::ranges::find(set_names, one.dataset); });

  console.notes(distinct_notes(evaluations));
  if (!options.out.empty())
    console.note("Report: " + write_results(options.out, evaluations, measures, methods).string());
  if (!options.json.empty()) write_file(options.json, results_json(evaluations));
  print_result(to_text(results_table(evaluations, measures)));
}

}  // namespace

int eval_main(int argc, char** argv) {
  EvalOptions options;
  LoadFlags model;
  const Command command{
      "fovea-eval",
      "Scores checkpoints and methods' saliency maps on data sets, and sets them side by side.\nThe model flags are "
      "needed only for weights that were saved from PyTorch.",
      R"(  fovea-eval --weights runs/pasnet --data DUTS-TE ECSSD --out results
  fovea-eval --maps maps/DSS maps/BASNet --masks SOD/masks --json scores.json
  fovea-eval --maps maps/DSS maps/BASNet --weights Ours=runs/pasnet --data ECSSD SOD --measures max_f sm mae --out table)",
      options.settings() + model.settings()};
  return run_command(argc, argv, command, [&](Assignments flags) {
    consume_assignments(options.settings(), flags);
    if (options.weights.empty() && options.maps.empty()) fail<UsageError>("give --weights or --maps");
    if (options.data.empty() && !options.weights.empty()) fail<UsageError>("--weights needs --data");
    if (options.data.empty() && options.layout.masks.empty()) fail<UsageError>("--maps needs --masks or --data");
    score_methods(options, flags);
    return 0;
  });
}

}  // namespace fovea
