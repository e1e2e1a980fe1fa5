// Where a run's weights start from, and what the executables do with what it leaves.

#include <limits>

#include "fovea/compiler/assign.h"
#include "tests/training/fixtures.h"

namespace fovea::testing {
namespace {

std::string executable(const std::string& name) { return FOVEA_BIN_DIR "/fovea-" + name; }

struct OneLevel final : Backbone {
  explicit OneLevel(const ModulePath& at) : Backbone(at), conv(at / "conv", 3, 1) { widths_ = {1}; }
  Tensors forward(const Tensor& image) const override { return {conv(image)}; }

  Conv2d conv;
};

struct OnBackbone final : Network {
  explicit OnBackbone(const ModulePath& at) : Network(at), body(at / "body") {}
  const Backbone* backbone() const override { return &body; }
  Tensors forward(const Tensor& image) const override { return body(image); }

  OneLevel body;
};

// A run of a network in the table, whose backbone has no hub id.
struct ListedRun : TinyRun {
  ListedRun() {
    if (!networks().contains("listed")) {
      backbones().add({"one-level", "", [](const ModulePath& at, const BackboneOptions& /*options*/) {
                         return std::make_shared<OneLevel>(at);
                       }});
      networks().add(
          {"listed",
           [](const ModulePath& at, const ModelConfig& /*config*/) { return std::make_unique<OnBackbone>(at); },
           "one-level"});
    }
    options.model = {{.model = "listed"}, 32};
    options.out = folder / "base";
    options.epochs = 1;
  }

  // As the command line would, with the model flags left to `--init`.
  std::string tune(const Assignments& flags) const {
    const Assignments usual{
        {"data", {folder / "train"}}, {"out", {folder / "tuned"}}, {"steps", {"2"}},  {"resume", {"true"}},
        {"quiet", {"true"}},          {"device", {"cpu"}},         {"threads", {"1"}}};
    return error_from([&] { fovea::train(TrainOptions::from(overlay(usual, flags))); });
  }
};

TEST_CASE("a user's network with a backbone never starts from random weights unasked") {
  ListedRun run;
  CHECK_HOLDS(error_from([&] { train(run.options); }), "Give --backbone-weights");
  CHECK_HOLDS(error_from([&] { train<OnBackbone>(run.options); }), "Give --backbone-weights");

  Snapshot(OneLevel(ModulePath(7)).state()).save(run.folder / "pretrained.safetensors");
  run.options.backbone_weights = run.folder / "pretrained.safetensors";
  run.options.recipe.lr = 0;
  const TrainResult result = train<OnBackbone>(run.options);
  CHECK(result.network->state()[0].tensor.to_vector() == OneLevel(ModulePath(7)).state()[0].tensor.to_vector());
}

TEST_CASE("fovea-train does not repeat the run of a user's network as PASNet") {
  ListedRun run;
  run.train("custom");
  run.options.out = run.folder / "listed";
  run.options.backbone_weights = "none";
  train(run.options);
  for (const std::string name : {"custom", "listed"}) {
    Process process({executable("train"), "--config", run.folder / name / "config.toml", "--backbone-weights", "none",
                     "--out", run.folder / "again"});
    CHECK(process.wait() == 2);
    CHECK_HOLDS(process.errors(), "not '" + name + "'");
  }
}

TEST_CASE("a run from --init resumes however that is spelt, moved or deleted, but not from other weights") {
  ListedRun run;
  run.options.backbone_weights = "none";
  train(run.options);
  run.options.out = run.folder / "other/base";
  run.options.recipe.seed = 1;
  train(run.options);

  const std::string base = run.folder / "base";
  CHECK(run.tune({{"init", {base}}}) == "no error");
  CHECK(run.tune({{"init", {base + "/"}}}) == "no error");
  CHECK(run.tune({{"init", {base + "/model.safetensors"}}}) == "no error");
  CHECK_HOLDS(run.tune({{"init", {run.folder / "other/base"}}}), "init was");
  fs::remove_all(base);
  CHECK(run.tune({{"init", {base}}, {"steps", {"3"}}}) == "no error");
  CHECK(run.checkpoint("tuned").history.steps() == 3);
}

TEST_CASE("--init refuses flags that contradict its file") {
  ListedRun run;
  run.options.backbone_weights = "none";
  train(run.options);
  const Assignments init{{"init", {run.folder / "base"}}};
  CHECK_HOLDS(run.tune(overlay(init, {{"stem-stride", {"1"}}})), "was trained with stem-stride = 2, not 1");
  CHECK_HOLDS(run.tune(overlay(init, {{"backbone-weights", {"b.safetensors"}}})), "takes no --backbone-weights");
  CHECK(run.tune(overlay(init, {{"freeze", {"false"}}, {"size", {"64"}}})) == "no error");
}

TEST_CASE("--backbone-weights does not drop a config file's compact model") {
  const TinyRun run;
  write_file(run.folder / "tune.toml", "init = 'default'");
  write_file(run.folder / "backbone", "other bytes");
  Process process({executable("train"), "--config", run.folder / "tune.toml", "--data", run.folder / "train", "--out",
                   run.folder / "run", "--backbone-weights", run.folder / "backbone"});
  CHECK(process.wait() == 1);
  CHECK_HOLDS(process.errors(), "is not the backbone that the default model was trained on");
}

TEST_CASE("fovea-export refuses a model whose weights are finite but whose output is not") {
  const ScratchFolder folder;
  const DeviceScope on(Device::cpu());
  const ModelSpec spec{{.backbone = "pvt_v2_b0", .asfm = false, .srm = false, .dlrb = false}, 32};
  const NamedTensors state = make_network(spec.config)->state();
  for (const auto& [name, tensor] : state) {
    if (name.starts_with("heads.0.")) assign(tensor, full({tensor.shape()}, std::numeric_limits<float>::max()));
  }
  Snapshot(state).save(folder / "model.safetensors", model_metadata(spec));
  Process process({executable("export"), "--weights", folder / "model.safetensors", "--out", folder / "m.onnx"});
  CHECK(process.wait() == 1);
  CHECK_HOLDS(process.errors(), "output is not finite");
  CHECK_FALSE(fs::exists(folder / "m.onnx"));
}

TEST_CASE("fovea-export replaces only its own ONNX files") {
  const ScratchFolder folder;
  const ModelSpec spec{{.backbone = "pvt_v2_b0", .asfm = false, .srm = false, .dlrb = false}, 32};
  Snapshot(make_network(spec.config)->state()).save(folder / "model.safetensors", model_metadata(spec));
  const auto export_to = [&](const char* name) {
    Process process({executable("export"), "--weights", folder / "model.safetensors", "--out", folder / name});
    process.wait();
    return process.errors();
  };
  const std::string theirs = "\x08\x08\x12\x07pytorch";
  for (const char* name : {"theirs.onnx", "theirs.safetensors"}) {
    write_file(folder / name, theirs);
    CHECK_HOLDS(export_to(name), "so it is not replaced");
    CHECK(read_file(folder / name) == theirs);
  }
  const std::string first = export_to("own.onnx");  // It is empty, unless this build has no ONNX.
  CHECK(export_to("own.onnx") == first);
}

TEST_CASE("every executable takes --quiet") {
  for (const std::string program : {"train", "eval", "predict", "export", "bench", "experiment", "report"}) {
    Process process({executable(program), "--help"});
    CHECK(process.wait() == 0);
    CHECK_HOLDS(process.output(), "--quiet");
  }
}

TEST_CASE("control characters in file names reach neither standard error nor standard output") {
  TinyRun run;
  run.train("run");
  const std::string name = "a\x1b]0;title\a\r\nb";
  Process good({executable("report"), run.folder / "run", "--out", run.folder / name, "--quiet"});
  Process bad({executable("report"), run.folder / (name + "x"), "--out", run.folder / "both"});
  CHECK(good.wait() == 0);
  CHECK(bad.wait() == 1);
  for (const std::string& text : {good.output(), bad.errors()})
    CHECK_HOLDS(text,
                "a\uFFFD]0;title\uFFFD\uFFFD\uFFFD"
                "b");
}

}  // namespace
}  // namespace fovea::testing
