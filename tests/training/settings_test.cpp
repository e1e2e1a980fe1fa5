#include "fovea/base/config_file.h"
#include "fovea/training/identity.h"
#include "tests/training/fixtures.h"

namespace fovea::testing {
namespace {

TrainOptions from_file(const fs::path& path) {
  TrainOptions scratch;
  return TrainOptions::from(checked_values(read_config_table(path), scratch.settings(), path));
}

TrainOptions from_text(const std::string& text) {
  const ScratchFolder folder;
  write_file(folder / "my.toml", text);
  return from_file(folder / "my.toml");
}

std::string error_in(const std::string& text) {
  return error_from([&] { from_text(text); });
}

TEST_CASE("the defaults follow the model, and are the recipes' files") {
  CHECK(TrainOptions::from({}).recipe.batch == 6);
  CHECK(TrainOptions::from({{"model", {"paanet"}}}).recipe.batch == 8);
  CHECK(TrainOptions::from({{"model", {"paanet"}}, {"batch", {"3"}}}).recipe.batch == 3);
  for (const std::string model : {"pasnet", "paanet"}) {
    TrainOptions paper = TrainOptions::paper(model);
    paper.model.validate();
    CHECK(config_text(from_file(fmt::format("{}/../recipes/{}.toml", FOVEA_TESTS_DIR, model))) == config_text(paper));
  }
  CHECK(from_file(FOVEA_TESTS_DIR "/../recipes/pasnet-extended.toml").recipe.cosine);
}

TEST_CASE("--steps alone is not cut short by the paper's epochs") {
  CHECK(TrainOptions::from({{"steps", {"5000"}}}).epochs == 0);
  CHECK(TrainOptions::from({{"steps", {"5000"}}, {"epochs", {"2"}}}).epochs == 2);
}

TEST_CASE("a config file is read as editors save it") {
  const TrainOptions options = from_text(
      "\xEF\xBB\xBFlr = 5e-4 # a comment\r\nweight_decay = 0\r\n\r\nno-augment = true\r\ndata = 'C:\\my #1, set'\r\n"
      "test = [\r\n  \"a\",\r\n  \"b c\",\r\n]\r\nbatch = 4.0");
  CHECK(options.recipe.lr == 5e-4);
  CHECK(options.recipe.weight_decay == 0);
  CHECK_FALSE(options.recipe.augment);
  CHECK(options.data.at(0) == "C:\\my #1, set");
  CHECK(options.test == Paths{"a", "b c"});
  CHECK(options.recipe.batch == 4);
}

TEST_CASE("a fault in a config file is named") {
  CHECK_HOLDS(error_in("epoch = 3"), "my.toml: unknown setting 'epoch'");
  CHECK_HOLDS(error_in("[train]\nepochs = 3"), "unknown table [train]");
  CHECK_HOLDS(error_in("lr = 1\nbatch = six"), "my.toml, line 2");
  CHECK_HOLDS(error_in("batch = 2.5"), "batch must be a whole number, not '2.5'");
  CHECK_HOLDS(error_in("batch = 0"), "batch must be 1 or more");
  CHECK_HOLDS(error_in("batch = 99999999999"), "batch is out of range");
  CHECK_HOLDS(error_in("lr = nan"), "lr must be 0 or more, not nan");
  CHECK_HOLDS(error_in("lr = [1, 2]"), "lr takes one value");
  CHECK_HOLDS(error_in("optimizer = 'lion'"), "one of adam|adamw|sgd");
  CHECK_HOLDS(error_in("lr-step = 1\nlr_step = 2"), "given twice");
  CHECK_HOLDS(error_in("augment = true\nno-augment = true"), "given twice");
}

TEST_CASE("config.toml reads back to the same settings") {
  TrainOptions options = TrainOptions::paper("paanet");
  options.data = "/sets/\"it's\" #1\\ \u732b";
  options.test = {"/a, b", "/c"};
  options.recipe = {.lr = 0.1 + 0.2, .augment = false, .seed = 9'007'199'254'740'993, .cosine = true, .clip = 1e20};
  options.steps = 7;
  options.recipe.validation = "/held out";
  TrainOptions again = from_text(config_text(options));
  CHECK(assignments_of(again.settings()) == assignments_of(options.settings()));
}

TEST_CASE("config.toml names the default model by its word") {
  CHECK_HOLDS(config_text({.init = kReadyModel}), "init = \"default\"\n");
}

TEST_CASE("--validation is a share or a folder") {
  CHECK(from_text("validation = 0.1").recipe.validation == 0.1);
  CHECK(from_text("validation = '2024-photos'").recipe.validation.path == "2024-photos");
  CHECK_HOLDS(error_in("validation = 10"), "validation must be 0 or more and at most 0.9, not 10");
}

TEST_CASE("a log that an editor saved again gives the same losses") {
  const ScratchFolder folder;
  for (const char* text : {"step,epoch,lr,loss\n1,1,0.5,2\n2,1,0.5,3", "step,epoch,lr,loss\r1,1,0.5,2\r2,1,0.5,3\r",
                           "\xEF\xBB\xBFstep,epoch,lr,loss\r\n1,1,0.5,2\r\n2,1,0.5,3\r\n\r\n",
                           "\"step\",\"epoch\",\"lr\",\"loss\"\n1,1,5.00E-01,2\n2,1,0.5,3\n3,1,"}) {
    write_file(folder / "log.csv", text);
    CHECK(read_log(folder / "log.csv").losses == std::vector<float>{2, 3});
  }
  write_file(folder / "log.csv", "step,epoch,lr,loss\n1,1\n2,1,0.5,3\n");
  CHECK_HOLDS(error_from([&] { read_log(folder / "log.csv"); }), "row 1: expected four numbers");
}

TEST_CASE("a model file's metadata gives its flags") {
  Safetensors file{.metadata = {{"fovea_format", "2"},
                                {"model", "paanet"},
                                {"backbone", "resnet18"},
                                {"size", "96"},
                                {"asfm", "true"},
                                {"srm", "true"},
                                {"dlrb", "true"},
                                {"drop-path", "0.1"},
                                {"order", "2"},
                                {"freeze", "false"},
                                {"stem-stride", "1"}},
                   .source = "m.safetensors"};
  ModelSpec spec;
  apply_assignments(spec.settings(), saved_model_flags(file));
  CHECK(spec.config ==
        ModelConfig{.model = "paanet", .backbone = "resnet18", .order = 2, .frozen = false, .stem_stride = 1});
  CHECK(spec.size == 96);
  CHECK(model_metadata(spec) == file.metadata);
  CHECK(saved_model_flags({.metadata = {{"format", "pt"}}}).empty());

  const auto error_with = [&](const std::string& key, const std::string& value) {
    Safetensors changed = file;
    changed.metadata[key] = value;
    return error_from([&] { saved_model_flags(changed); });
  };
  CHECK_HOLDS(error_with("fovea_format", "3"), "has format version 3, but this Fovea reads only up to version 2");
  CHECK_HOLDS(error_with("fovea_format", "1x"), "damaged");
  CHECK_HOLDS(error_with("order", "1000000"), "damaged: order");
  CHECK_HOLDS(error_with("size", "100"), "96");
  CHECK_HOLDS(error_with("model", "custom"), "custom network");
}

TEST_CASE("running out of memory names a batch that fits") {
  const auto with_memory = [](size_t available) {
    return error_from([&] {
      require_batch_fits(32, [&](int batch) {
        const size_t needed = (size_t{300} + 100 * batch) << 20;
        if (needed > available << 20) throw OutOfMemory(Device::cpu(), needed, available << 20);
      });
    });
  };
  CHECK(with_memory(3500) == "no error");
  CHECK_HOLDS(with_memory(1000), OutOfMemory(Device::cpu(), size_t{3500} << 20, size_t{1000} << 20).what());
  CHECK_HOLDS(with_memory(1000), "--batch 7 does");
  CHECK_HOLDS(with_memory(400), "--batch 1 does");
  CHECK_HOLDS(with_memory(399), "Not even a batch of 1");
}

}  // namespace
}  // namespace fovea::testing
