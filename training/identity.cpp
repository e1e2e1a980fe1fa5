#include "fovea/training/identity.h"

#include <set>

#include "fovea/base/config_file.h"
#include "fovea/base/text.h"

namespace fovea {
namespace {

// The other entries of the identity must stay as they were.
bool may_change(const std::string& key) {
  return key == "computed_on" || key == "cosine_steps" || key == "fovea_format" || key.starts_with("pairs.");
}

}  // namespace

std::string config_text(TrainOptions options) {
  if (std::filesystem::exists(options.backbone_weights) && options.backbone_weights != "none") {
    options.backbone_weights = std::filesystem::absolute(options.backbone_weights);
  }
  Settings settings = options.settings();
  // A bare name is looked for inside each data set, so it stays as it was given.
  std::string images = options.layout.images, masks = options.layout.masks;
  for (Setting& setting : settings) {
    if (setting.name == "images" && std::filesystem::exists(options.data / images)) setting.value = &images;
    if (setting.name == "masks" && std::filesystem::exists(options.data / masks)) setting.value = &masks;
  }
  std::set<std::string> left_out{"out", "resume", "quiet"};
  if (options.model.config.model == kCustomModel) {
    for (const Setting& setting : options.model.settings()) left_out.insert(setting.name);
    left_out.erase("size");
  }
  std::erase_if(settings, [&](const Setting& setting) { return left_out.contains(setting.name); });
  return to_toml(settings);
}

Metadata run_identity(const Run& run, const std::string& data_fingerprint, int ranks) {
  TrainOptions options = run.options;
  Metadata identity = model_metadata(options.model);
  for (const Setting& setting : options.recipe.settings()) identity[setting.name] = setting.text();
  // By name alone, so that the files may move.
  identity["init"] = printable(options.init.filename().string());
  identity["backbone-weights"] = printable(std::filesystem::path(options.backbone_weights).filename().string());
  identity["data"] = data_fingerprint;
  identity["computed_on"] = fmt::format("{}, {}", to_string(run.compute), counted(ranks, "rank"));
  identity["cosine_steps"] = std::to_string(run.schedule.cosine_steps);
  return identity;
}

void check_continues(const Run& run, Metadata& identity, Checkpoint& checkpoint) {
  Metadata& saved = checkpoint.file.metadata;
  const auto shown = [](const std::string& value) { return value.empty() ? "not given" : value; };
  std::vector<std::string> differences;
  for (const auto& [key, value] : identity) {
    if (may_change(key) || saved[key] == value || (key == "data" && saved["size"] != identity.at("size"))) continue;
    differences.push_back(fmt::format("{} was {}, and is now {}", key, shown(saved[key]), shown(value)));
  }
  const int64_t steps = checkpoint.history.steps();
  if (differences.empty() && steps > run.total_steps) {
    differences.push_back(fmt::format("it has done {} in {}, and --epochs or --steps now ends it after {}",
                                      counted(steps, "step"), counted(run.epoch_of(steps), "epoch"), run.total_steps));
  }
  if (!differences.empty()) {
    fail("--resume cannot continue the run in {}:{}", run.options.out.string(), indented_lines(differences));
  }

  std::erase_if(checkpoint.history.scores, [&](const auto& set) {
    const auto digest = identity.find("pairs." + set.first);
    return digest != identity.end() && digest->second != saved[digest->first];
  });
  for (const auto& entry : saved) {
    if (entry.first.starts_with("pairs.")) identity.insert(entry);
  }
  if (steps == run.total_steps) return run.console.note("This run has already reached its end");
  run.console.note(fmt::format("Resuming after step {}", steps));
  if (saved["computed_on"] != identity.at("computed_on")) {
    run.console.note(
        fmt::format("It last ran on {}, so its bits may differ from those of an unbroken run", saved["computed_on"]));
  }
  if (saved["cosine_steps"] != identity.at("cosine_steps")) {
    run.console.note("The run's length has changed, so the rest of it follows a new cosine");
  }
}

}  // namespace fovea
