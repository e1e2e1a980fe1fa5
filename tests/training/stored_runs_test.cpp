// Runs that older versions of Fovea stored. version1/pasnet and version1/paanet are real runs on version1/data, from
// which the weights were cut to keep them small.

#include <cmath>

#include "fovea/base/config_file.h"
#include "fovea/compiler/assign.h"
#include "fovea/io/hub.h"
#include "fovea/training/training_step.h"
#include "tests/training/fixtures.h"

namespace fovea::testing {
namespace {

struct StoredRun {
  // `weights_sha256` is of the names, types and shapes of the tensors that were cut.
  StoredRun(const std::string& kind, const std::string& weights_sha256) {
    const fs::path stored = FOVEA_TESTS_DIR "/training/version1";
    fs::copy(stored / kind, out);
    fs::copy(stored / "data", folder / "data", fs::copy_options::recursive);
    options = TrainOptions::from(read_config_table(out / "config.toml").values);
    options.data = folder / "data/train";
    options.test = {folder / "data/test"};
    options.out = out;
    options.resume = options.quiet = true;

    const DeviceScope on(Device::cpu());
    const std::unique_ptr<Network> network = make_network(options.model.config);
    NamedTensors state = TrainingStep(*network, options.recipe, {Device::cpu()}).state();
    for (const NamedTensor& named : with_prefix("best.", network->state())) state.push_back(named);
    Snapshot(state).save(folder / "weights");
    StoredTensors tensors = read_safetensors(folder / "weights").tensors;
    std::string listing;
    for (const auto& [name, tensor] : tensors) {
      listing += name + ' ' + tensor.type;
      for (const int64_t side : tensor.shape) listing += fmt::format(" {}", side);
      listing += '\n';
    }
    CHECK(sha256(listing) == weights_sha256);

    const Safetensors rest = read_safetensors(out / "resume.safetensors");
    history = Checkpoint::from(rest).history;
    tensors.insert(rest.tensors.begin(), rest.tensors.end());
    write_safetensors(out / "resume.safetensors", tensors, rest.metadata);
    Snapshot(network->state()).save(out / "model.safetensors", read_safetensors(out / "model.safetensors").metadata);
  }

  Checkpoint checkpoint() const { return Checkpoint::from(read_safetensors(out / "resume.safetensors")); }

  ScratchFolder folder;
  fs::path out = folder / "run";
  TrainOptions options;
  History history;
};

TEST_CASE("a finished PASNet run of format version 1 opens, is compared with today's settings, and goes on") {
  StoredRun run("pasnet", "4bd965f2e89480438864c289b19071f3bcff1b4d9d059097266eabf5b7b6e852");
  CHECK(load_model(run.out, Device::cpu()).spec.config == ModelConfig{.backbone = "pvt_v2_b0", .asfm = false});
  REQUIRE(run.history.steps() == 6);
  CHECK(run.history.best_step() == 6);
  const Scores first = run.history.scores["test"][3];  // as version 1 printed them
  CHECK(first.sm == doctest::Approx(0.3615).epsilon(1e-4));
  CHECK(first.mae == doctest::Approx(0.4746).epsilon(1e-4));
  CHECK(first.max_f == doctest::Approx(0.3083).epsilon(1e-4));

  TrainOptions other = run.options;
  other.recipe.loss = "bce";
  fs::copy(run.folder / "data/train", run.folder / "renamed", fs::copy_options::recursive);
  fs::rename(run.folder / "renamed/images/7.jpg", run.folder / "renamed/images/8.jpg");
  fs::rename(run.folder / "renamed/masks/7.png", run.folder / "renamed/masks/8.png");
  other.data = run.folder / "renamed";
  const std::string error = error_from([&] { train(other); });
  for (const char* part : {"loss was own, and is now bce", "data was 8 pairs"}) CHECK_HOLDS(error, part);

  run.options.epochs = 3;
  CHECK(train(run.options).steps == 9);
  Checkpoint saved = run.checkpoint();
  CHECK(saved.file.metadata["fovea_format"] == "2");
  CHECK(std::vector(saved.history.losses.begin(), saved.history.losses.begin() + 6) == run.history.losses);
  CHECK(saved.history.scores["test"].size() == 3);
  CHECK(saved.history.scores["test"][3].auc == first.auc);
}

TEST_CASE("a PAANet run of format version 1 that --steps ended gives its scores, with or without its checkpoint") {
  StoredRun run("paanet", "726023844762252a2789e11499787425fda6418a3693877434dbf7b851918b2b");
  REQUIRE(run.history.steps() == 4);
  CHECK(run.history.best_epoch_step == 4);  // Version 1 kept the weights of any step that scored best.

  fs::rename(run.out / "resume.safetensors", run.folder / "away");
  const double sm = train(run.options).scores.at(1).scores.sm;
  fs::rename(run.folder / "away", run.out / "resume.safetensors");
  // The stored test score is of the weights that were cut, and only the sizes of its files were recorded.
  REQUIRE(run.history.scores["test"][4].sm != sm);
  const TrainResult result = train(run.options);
  CHECK(result.scores.at(0).scores.sm == 0.655034675502975);
  CHECK(result.scores.at(1).scores.sm == sm);
  CHECK(run.checkpoint().history.scores["test"][3].sm == 0.5232078252010979);

  run.options.steps = 0;
  CHECK(train(run.options).steps == 6);
  CHECK(read_weights(run.out).metadata.at("step") == "4");
}

TEST_CASE("a key that a file lacks takes the value that held before the key existed") {
  int old = 1, added = 2, changed = 3;
  const Settings settings{
      {"old", &old}, {"added", &added}, {.name = "changed", .value = &changed, .value_in_older_files = "4"}};
  CHECK(stored_assignments(settings, {{"old", "7"}, {"other", "8"}}) ==
        Assignments{{"old", {"7"}}, {"added", {"2"}}, {"changed", {"4"}}});
  CHECK(stored_assignments(settings, {{"changed", "5"}}).at("changed")[0] == "5");
  CHECK(saved_model_flags({.metadata = {{"fovea_format", "1"}, {"model", "paanet"}}}).at("stem-stride")[0] == "2");

  TinyRun run;
  run.options.resume = true;
  run.train("run");
  Safetensors file = read_safetensors(run.folder / "run/resume.safetensors");
  file.metadata.erase("clip");
  write_safetensors(run.folder / "run/resume.safetensors", file.tensors, file.metadata);
  CHECK(run.train("run").steps == 9);
  run.options.recipe.clip = 1;
  CHECK_HOLDS(error_from([&] { run.train("run"); }), "clip was 0, and is now 1");
}

TEST_CASE("stored scores are read by their names, and a result's missing measures are computed") {
  TinyRun run;
  run.options.resume = true;
  const Scores scores = run.train("run").scores[0].scores;
  Safetensors file = read_safetensors(run.folder / "run/resume.safetensors");
  const std::vector<double> rows{3, 0.25, 0.75, 0.5, 9, 0.25, 0.75, 0.5};
  file.tensors["scores.test"] = {
      "F64", {2, 4}, {reinterpret_cast<const char*>(rows.data()), rows.size() * sizeof(double)}};
  file.metadata["measures"] = "sm retired mae";
  write_safetensors(run.folder / "run/resume.safetensors", file.tensors, file.metadata);

  CHECK(run.train("run").scores[0].scores.auc == scores.auc);
  const Scores early = run.checkpoint("run").history.scores["test"][3];
  CHECK(early.sm == 0.25);
  CHECK(early.mae == 0.5);
  CHECK(std::isnan(early.auc));
}

}  // namespace
}  // namespace fovea::testing
