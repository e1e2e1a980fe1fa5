#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <set>

#include "fovea/base/console.h"
#include "fovea/data/image/image_file.h"
#include "fovea/ops/random_bits.h"
#include "fovea/training/history.h"
#include "tests/training/fixtures.h"

namespace fovea::testing {
namespace {

// Uses every kind of state that a run can have.
void use_everything(TinyRun& run) {
  run.options.recipe = {
      .batch = 2, .lr = 0.02, .validation = 0.25, .warmup = 3, .cosine = true, .clip = 1, .accumulate = 2, .ema = 0.9};
  run.options.resume = true;
}

// Its checkpoint is a run's largest file, as a real network's is.
struct HeavyNetwork final : TinyNetwork {
  explicit HeavyNetwork(const ModulePath& at) : TinyNetwork(at) { buffer("ballast", zeros({50'000})); }
};

// It scores best after step 4, and worse the further it is from there.
struct PeakingNetwork final : ScriptedNetwork {
  using ScriptedNetwork::ScriptedNetwork;
  Tensor logits(const Tensor& brightness, const Tensor& steps) const override {
    return brightness * 4 - abs(steps - 4) * 4;
  }
};

TEST_CASE("50 kills at random moments lose nothing") {
  TinyRun run;
  use_everything(run);
  run.options.epochs = 40;
  run.options.test_every = 7;
  run.options.checkpoint_minutes = 0;
  const Stopwatch watch;
  REQUIRE(Process(run.command("alone")).wait() == 0);
  const double whole_run_microseconds = watch.seconds() * 1e6;

  std::set<int64_t> resumed_from;
  for (int kills = 0, attempt = 0, round = 0; kills < 50; ++round) {
    const std::string out = fmt::format("killed-{}", round);
    for (int status = -SIGKILL; status != 0; ++attempt) {
      Process process(run.command(out));
      if (kills < 50) {
        usleep(static_cast<useconds_t>(random_uniform(1, attempt) * 0.7 * whole_run_microseconds));
        process.send(SIGKILL);
      }
      status = process.wait();
      INFO(process.errors());
      REQUIRE((status == 0 || status == -SIGKILL));
      kills += status != 0;
      if (fs::exists(run.folder / out / "resume.safetensors")) resumed_from.insert(run.checkpoint(out).history.steps());
    }
    run.check_same_files("alone", out);
  }
  CHECK(resumed_from.size() > 3);
}

TEST_CASE("SIGINT, SIGTERM and SIGHUP save the very step, and the run goes on to the same bits") {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    std::signal(SIGHUP, SIG_DFL);  // in case the tests run under nohup
    TinyRun run;
    run.options.epochs = 1'000'000;
    Process process(run.command("stopped"));
    process.wait_for(run.folder / "stopped/model.safetensors");
    process.send(signal);
    CHECK(process.wait() == 1);
    CHECK_HOLDS(process.errors(), "--resume continues");
    const int64_t steps = run.checkpoint("stopped").history.steps();
    CHECK(read_log(run.folder / "stopped/log.csv").steps() == steps);

    run.options.steps = steps + 4;
    run.train("alone");
    run.options.resume = true;
    run.train("stopped");
    run.check_same_files("alone", "stopped");
  }
}

TEST_CASE("a run outlives the program that reads its output") {
  TinyRun run;
  // The reader closes its end of the pipe as soon as the run has written its config.toml.
  const std::string script = R"("$@" 2>&1 | until [ -e "$0/config.toml" ]; do sleep 0.01; done)";
  run.options.epochs = 200;
  run.options.test.clear();
  CHECK(Process(std::vector<std::string>{"/bin/sh", "-c", script, run.folder / "run"} + run.command("run")).wait() ==
        0);
  CHECK(run.checkpoint("run").history.steps() == 600);
}

TEST_CASE("stopping with --steps, at any step, leaves best.safetensors as an unbroken run's") {
  TinyRun run;
  run.options.recipe = {.batch = 3, .optimizer = "sgd", .lr = 1, .weight_decay = 0, .momentum = 0, .validation = 0.25};
  run.options.resume = true;
  run.options.out = run.folder / "stopped";
  const std::vector<float> best_after_step{1, 2, 3, 4, 3, 3, 3, 3, 3};  // An epoch has three steps.
  for (const float best : best_after_step) {
    ++run.options.steps;
    CHECK(train<PeakingNetwork>(run.options).network->state()[0].tensor.item() == best);
    const PeakingNetwork saved{ModulePath()};
    saved.load(read_safetensors(run.folder / "stopped/best.safetensors"));
    CHECK(saved.state()[0].tensor.item() == best);
  }
  run.options.out = run.folder / "alone";
  train<PeakingNetwork>(run.options);
  CHECK(read_file(run.folder / "alone/best.safetensors") == read_file(run.folder / "stopped/best.safetensors"));
}

TEST_CASE("a test set whose masks change, but not their sizes, is scored again") {
  TinyRun run;
  run.options.resume = true;
  const auto write_mask = [&](int row) {
    Image mask(16, 16, 1);
    std::fill_n(mask.at(0, row), 64, 255);
    write_png(run.folder / "test/masks/00.png", mask);
    fs::resize_file(run.folder / "test/masks/00.png", 1000);
  };
  write_mask(0);
  const double before = run.train("run").scores[0].scores.mae;
  write_mask(8);
  const double after = run.train("run").scores[0].scores.mae;
  CHECK(after != before);
  CHECK(after == run.train("fresh").scores[0].scores.mae);
}

TEST_CASE("a finished run whose checkpoint was deleted still gives its scores, for the same settings and data") {
  TinyRun run;
  use_everything(run);
  const TrainResult first = run.train("run");
  fs::remove(run.folder / "run/resume.safetensors");
  const std::string log = read_file(run.folder / "run/log.csv");
  const TrainResult again = run.train("run");
  CHECK(again.steps == first.steps);
  CHECK(to_text(again.table()) == to_text(first.table()));
  CHECK(read_file(run.folder / "run/log.csv") == log);

  run.options.recipe.lr = 0.5;
  run.options.data = write_boxes(run.folder / "other", 12, 5);
  const std::string error = error_from([&] { run.train("run"); });
  for (const char* part : {"lr was 0.02, and is now 0.5", "data was 12 pairs"}) CHECK_HOLDS(error, part);
}

TEST_CASE("two processes cannot share a run's folder") {
  TinyRun run;
  run.options.epochs = 1'000'000;
  run.options.resume = true;
  const Process first(run.command("run"));
  first.wait_for(run.folder / "run/log.csv");
  CHECK_HOLDS(error_from([&] { run.train("run"); }), "another process is training in");
}

TEST_CASE("a full disk leaves the last checkpoint whole") {
  TinyRun run;
  run.options.resume = true;
  const auto train_in = [&](const char* out) {
    run.options.out = run.folder / out;
    train<HeavyNetwork>(run.options);
  };
  train_in("full");
  const std::string before = read_file(run.folder / "full/resume.safetensors");
  run.options.epochs = 6;
  train_in("alone");

  // Writes past this size fail as they would on a full disk. The next checkpoint is the first file to pass it.
  rlimit unlimited{};
  getrlimit(RLIMIT_FSIZE, &unlimited);
  const rlimit limited{before.size(), unlimited.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &limited);
  const std::string error = error_from([&] { train_in("full"); });
  setrlimit(RLIMIT_FSIZE, &unlimited);
  std::signal(SIGXFSZ, handler);

  CHECK_HOLDS(error, "resume.safetensors");
  CHECK_HOLDS(error, "Any earlier checkpoint is whole");
  CHECK(read_file(run.folder / "full/resume.safetensors") == before);
  train_in("full");
  run.check_same_files("alone", "full");
}

TEST_CASE("a run never replaces what it cannot bring back") {
  TinyRun run;
  run.train("run");
  const std::string model = read_file(run.folder / "run/model.safetensors");
  CHECK_HOLDS(error_from([&] { run.train("run"); }), "already holds a run: add --resume");
  run.options.resume = true;
  fs::remove(run.folder / "run/resume.safetensors");
  run.options.epochs = 4;
  CHECK_HOLDS(error_from([&] { run.train("run"); }), "no resume.safetensors to continue from");
  CHECK(read_file(run.folder / "run/model.safetensors") == model);

  fs::create_directory(run.folder / "mine");
  write_file(run.folder / "mine/config.toml", "lr = 1");
  CHECK_HOLDS(error_from([&] { run.train("mine"); }), "already holds a config.toml");
}

TEST_CASE("--resume names what differs, and allows more epochs and moved data") {
  TinyRun run;
  run.options.resume = true;
  run.train("run");
  const TrainOptions same = run.options;
  run.options.recipe.lr = 0.5;
  run.options.recipe.augment = false;
  write_png(run.folder / "train/masks/03.png", Image(16, 16, 1));
  const std::string error = error_from([&] { run.train("run"); });
  for (const char* part : {"lr was 0.02, and is now 0.5", "augment was true", "data was 12 pairs"})
    CHECK_HOLDS(error, part);

  run.options = same;
  run.options.data = write_boxes(run.folder / "moved", 12);
  run.options.epochs = 2;
  CHECK_HOLDS(error_from([&] { run.train("run"); }), "it has done 9 steps in 3 epochs");
  run.options.epochs = 5;
  run.train("run");
  run.train("alone");
  run.check_same_files("alone", "run");
}

TEST_CASE("resuming a finished run saves nothing, mends its files, and scores test sets that are new") {
  TinyRun run;
  run.options.resume = true;
  const double mae = run.train("run").scores[0].scores.mae;
  run.train("alone");
  const auto saved_at = fs::last_write_time(run.folder / "run/resume.safetensors");
  for (const char* name : {"model.safetensors", "log.csv"}) fs::remove(run.folder / "run" / name);
  CHECK(run.train("run").scores[0].scores.mae == mae);
  CHECK((fs::last_write_time(run.folder / "run/resume.safetensors") == saved_at));
  run.check_same_files("alone", "run");

  run.options.test = {write_boxes(run.folder / "other/test", 5, 2)};
  CHECK(run.train("run").scores[0].scores.mae != mae);
}

TEST_CASE("a test set that is left out for a while keeps its scores") {
  TinyRun run;
  run.options.resume = true;
  run.train("run");
  const Paths sets = run.options.test;
  run.options.test.clear();
  run.options.epochs = 4;
  run.train("run");
  run.options.test = sets;
  run.train("run");
  CHECK(run.checkpoint("run").history.scores.at("test").size() == 4);
}

TEST_CASE("a run resumes with test sets whose names are not UTF-8, or are taken") {
  TinyRun run;
  run.options.resume = true;
  run.options.test.clear();
  for (const char* name : {"caf\xe9", "caf\xe8", kHeldOut})
    run.options.test.push_back(write_boxes(run.folder / name, 1));
  run.train("run");
  run.options.epochs = 4;
  run.train("run");
  const History history = run.checkpoint("run").history;
  CHECK(history.scores.size() == 3);
  for (const auto& set : history.scores) CHECK(set.second.size() == 4);
}

TEST_CASE("on another thread count a run resumes, and says that its bits may differ") {
  TinyRun run;
  run.options.resume = true;
  run.train("run");
  run.options.epochs = 4;
  run.options.compute.threads = 2;
  Process process(run.command("run"));
  CHECK(process.wait() == 0);
  CHECK_HOLDS(process.errors(), "bits may differ");
  CHECK(run.checkpoint("run").history.steps() == 12);
}

TEST_CASE("a stored run of format version 1 resumes, and a newer version is refused") {
  TinyRun run;
  use_everything(run);
  fs::copy(FOVEA_TESTS_DIR "/training/version1", run.folder / "old");
  const Safetensors stored = read_safetensors(run.folder / "old/resume.safetensors");
  REQUIRE(run.checkpoint("old").history.steps() == 4);
  TinyNetwork(ModulePath()).load(read_safetensors(run.folder / "old/model.safetensors"));
  run.train("old");
  run.train("new");
  CHECK(largest_difference(run.folder / "old/model.safetensors", run.folder / "new/model.safetensors") < 1e-3);
  CHECK(run.checkpoint("old").history.scores[kHeldOut].size() == 3);

  Metadata newer = stored.metadata;
  newer["fovea_format"] = "3";
  write_safetensors(run.folder / "old/resume.safetensors", stored.tensors, newer);
  CHECK_HOLDS(error_from([&] { run.train("old"); }), "has format version 3");
}

TEST_CASE("a damaged checkpoint is refused") {
  TinyRun run;
  run.options.resume = true;
  run.train("run");
  const fs::path path = run.folder / "run/resume.safetensors";
  const Safetensors whole = read_safetensors(path);
  for (const char* name : {"history.lr", "network.head.bias"}) {
    StoredTensors tensors = whole.tensors;
    tensors.erase(name);
    write_safetensors(path, tensors, whole.metadata);
    CHECK_HOLDS(error_from([&] { run.train("run"); }), name);
  }
}

}  // namespace
}  // namespace fovea::testing
