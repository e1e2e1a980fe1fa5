#include "fovea/training/identity.h"

#include "fovea/base/config_file.h"
#include "fovea/base/text.h"
#include "fovea/ops/random_bits.h"

namespace fovea {
namespace {

namespace fs = std::filesystem;

// A file or folder by its full path. A hub id, "none" and "default" stay as they are.
std::string full_source(const std::string& source) {
  const bool is_word = source == "none" || source == kReadyModel;
  return is_word || !fs::exists(source) ? source : fs::absolute(source).string();
}

// Of the file that the run's weights start from. Empty if there is none, or it is gone, as it may be on resuming.
std::string start_checksum(const TrainOptions& options) try {
  const fs::path source = full_source(options.init.empty() ? options.backbone_weights : options.init.string());
  if (!source.is_absolute()) return "";
  return fmt::format("{:08x}", file_checksum(locate_model(source)));
} catch (const Error&) {
  return "";
}

// The file may have moved or been deleted. Two paths are compared by content if both were read, and else by name.
bool same_start(const std::string& key, Metadata& saved, const Metadata& identity) {
  const std::string &before = saved[key], &now = identity.at(key);
  if (before == now) return true;
  // Version 1 stored the last part of the path, which is empty for "RUN/".
  if (saved["fovea_format"] == "1" && key == "init" && before.empty() && saved["backbone-weights"].empty()) return true;
  if (before.empty() || now.empty()) return false;
  const std::string &checksum_before = saved["start_checksum"], &checksum_now = identity.at("start_checksum");
  if (!checksum_before.empty() && !checksum_now.empty()) return checksum_before == checksum_now;
  return folder_name(before) == folder_name(now);
}

// A validation folder may move, so it is known by its part in the data's fingerprint.
std::string validation_text(const NumberOrPath& validation) {
  return validation.path.empty() ? fmt::format("{}", validation.number) : "a folder";
}

// Version 1 had a checksum of the decoded pixels in place of the files'. Decoders have changed since, so other pixels
// do not prove that the data differs.
bool same_data(const Run& run, const std::string& before, const std::string& now) {
  const size_t pixels = before.find(", pixels ");
  if (!before.empty() && pixels == std::string::npos) return before == now;
  if (!before.empty() && !now.starts_with(before.substr(0, pixels))) return false;
  if (!before.ends_with(fmt::format("{:08x}", run.data->pixel_checksum()))) {
    run.console.note("An older Fovea saved this run, so it cannot be checked that the training files are unchanged");
  }
  return true;
}

// What version 1 stored of a test set.
std::string digest_of_sizes(const DataSet& set) {
  uint64_t digest = 0;
  for (const Pair& pair : set.pairs) digest = random_key({digest, fs::file_size(pair.image), fs::file_size(pair.mask)});
  return fmt::format("{:016x}", digest);
}

void drop_stale_scores(const Run& run, const Metadata& identity, Checkpoint& checkpoint) {
  History& history = checkpoint.history;
  for (const DataSet& set : run.scored_sets) {
    const std::string key = "pairs." + set.name;
    if (set.name == kHeldOut || checkpoint.file.metadata[key] == identity.at(key)) continue;
    if (checkpoint.file.metadata[key] != digest_of_sizes(set)) {
      history.scores.erase(set.name);
    } else if (history.steps() == run.total_steps) {
      // Equal sizes prove little, so the score that is the run's result is computed again.
      history.scores[set.name].erase(history.best_step().value_or(history.steps()));
    }
  }
}

}  // namespace

std::string config_text(TrainOptions options) {
  options.backbone_weights = full_source(options.backbone_weights);
  // `to_toml` makes paths absolute, so those that may have to stay as they are go in as text.
  std::map<std::string, std::string> texts{{"init", full_source(options.init)}};
  for (const fs::path& set : options.data) {
    if (fs::exists(set / options.layout.images)) texts["images"] = options.layout.images;
    if (fs::exists(set / options.layout.masks)) texts["masks"] = options.layout.masks;
  }
  std::set<std::string> left_out{"out", "resume", "quiet"};
  if (options.model.config.model == kCustomModel) {
    for (const Setting& setting : options.model.settings()) left_out.insert(setting.name);
    for (const char* kept : {"model", "size"}) left_out.erase(kept);  // fovea-train must not take it for PASNet's run.
  }
  Settings settings = options.settings();
  std::erase_if(settings, [&](const Setting& setting) { return left_out.contains(setting.name); });
  for (Setting& setting : settings) {
    if (texts.contains(setting.name)) setting.value = &texts.at(setting.name);
  }
  return to_toml(settings);
}

Metadata run_identity(const Run& run, int ranks) {
  TrainOptions options = run.options;
  Metadata identity = model_metadata(options.model);
  for (const Setting& setting : options.recipe.settings()) identity[setting.name] = setting.text();
  identity["validation"] = validation_text(options.recipe.validation);
  identity["init"] = printable(full_source(options.init));
  identity["backbone-weights"] = printable(full_source(options.backbone_weights));
  identity["start_checksum"] = start_checksum(options);
  identity["data"] = run.data->fingerprint();
  if (!options.recipe.validation.path.empty()) identity["data"] += "; held out: " + fingerprint(run.scored_sets[0]);
  for (const DataSet& set : run.scored_sets) {
    if (set.name != kHeldOut) identity["pairs." + set.name] = fingerprint(set);
  }
  identity["computed_on"] = fmt::format("{}, {}", to_string(run.compute), counted(ranks, "rank"));
  identity["cosine_steps"] = std::to_string(run.schedule.cosine_steps);
  return identity;
}

void check_same_run(const Run& run, const Metadata& identity, Metadata saved) {
  std::vector<std::string> differences;
  const auto differs = [&](const std::string& key) {
    const auto shown = [](const std::string& value) { return value.empty() ? "not given" : value; };
    differences.push_back(fmt::format("{} was {}, and is now {}", key, shown(saved[key]), shown(identity.at(key))));
  };
  TrainOptions defaults;
  for (const auto& [key, value] : stored_assignments(defaults.model.settings() + defaults.recipe.settings(), saved)) {
    saved[key] = key == "validation" && value[0].starts_with('/') ? validation_text(value[0]) : value[0];
    if (identity.contains(key) && saved[key] != identity.at(key)) differs(key);
  }
  if (!same_start("init", saved, identity)) differs("init");
  if (run.options.init.empty() && !same_start("backbone-weights", saved, identity)) differs("backbone-weights");
  if (!same_data(run, saved["data"], identity.at("data"))) differs("data");
  if (!differences.empty()) {
    fail("--resume cannot continue the run in {}:{}", run.options.out.string(), indented_lines(differences));
  }
}

void check_continues(const Run& run, Metadata& identity, Checkpoint& checkpoint) {
  Metadata& saved = checkpoint.file.metadata;
  check_same_run(run, identity, saved);
  const int64_t steps = checkpoint.history.steps();
  if (steps > run.total_steps) {
    fail("--resume cannot continue the run in {}: it has done {} in {}, and --epochs or --steps now ends it after {}",
         run.options.out.string(), counted(steps, "step"), counted(run.epoch_of(steps), "epoch"), run.total_steps);
  }

  drop_stale_scores(run, identity, checkpoint);
  for (const auto& [key, value] : saved) {
    if (key.starts_with("pairs.")) identity.emplace(key, value);
  }
  identity["start_checksum"] = saved["start_checksum"];
  if (steps == run.total_steps) return run.console.note("This run has already reached its end");
  run.console.note("Resuming after step {}", steps);
  if (saved["computed_on"] != identity.at("computed_on")) {
    run.console.note("It last ran on {}, so its bits may differ from those of an unbroken run", saved["computed_on"]);
  }
  if (saved["cosine_steps"] != identity.at("cosine_steps")) {
    run.console.note("The run's length has changed, so the rest of it follows a new cosine");
  }
}

}  // namespace fovea
