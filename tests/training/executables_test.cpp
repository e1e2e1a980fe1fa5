#include "fovea/data/image/image_file.h"
#include "fovea/data/image/saliency.h"
#include "fovea/inference/predictor.h"
#include "tests/training/fixtures.h"

namespace fovea::testing {
namespace {

using Words = std::vector<std::string>;

struct Outcome {
  int status;
  std::string output, errors;
};

std::string program_path(const std::string& name) { return FOVEA_BIN_DIR "/fovea-" + name; }

Outcome run(const std::string& program, const Words& flags, int expected_status = 0) {
  Process process(Words{program_path(program)} + flags);
  Outcome outcome{process.wait(), process.output(), process.errors()};
  INFO(program, ": ", outcome.errors);
  CHECK(outcome.status == expected_status);
  return outcome;
}

// The smallest of the papers' networks.
Words small_model() {
  return {"--model", "pasnet", "--backbone", "pvt_v2_b0", "--no-asfm", "--no-srm", "--no-dlrb", "--size", "32"};
}
Words on_cpu() { return {"--device", "cpu", "--precision", "fp32", "--threads", "1"}; }

// One run, which several tests read.
struct Trained {
  Trained() {
    write_boxes(folder / "boxes", 4);
    output = run("train", small_model() + on_cpu() +
                              Words{"--backbone-weights", "none", "--steps", "2", "--batch", "2", "--data", data,
                                    "--test", data, "--out", folder / "run"})
                 .output;
  }

  ScratchFolder folder;
  std::string data = folder / "boxes", photos = folder / "boxes/images", weights = folder / "run/model.safetensors";
  std::string output;
};

const Trained& trained() {
  static const Trained once;
  return once;
}

TEST_CASE("every executable has help with examples, a version, and status 2 for wrong usage") {
  for (const std::string program : {"train", "eval", "predict", "bench", "experiment", "report"}) {
    CHECK_HOLDS(run(program, {"--help"}).output, "Examples:\n  fovea-" + program);
    CHECK_HOLDS(run(program, {"--version"}).output, "fovea-" + program + " 0.");
    CHECK(run(program, {"--no-such-flag"}, 2).output.empty());
  }
  CHECK_HOLDS(run("train", {}, 2).errors, "--data");
  CHECK_HOLDS(run("eval", {"--maps", "a"}, 2).errors, "--masks");
  CHECK_HOLDS(run("bench", {"--job", "rest"}, 2).errors, "train|infer");
  CHECK_HOLDS(run("bench", {"--device", "cuda0"}, 2).errors, "cuda:N");
  const std::string errors = run("bench", {"--size", "100"}, 2).errors;
  for (const char* nearest : {"96", "128"}) CHECK_HOLDS(errors, nearest);
}

TEST_CASE("training never starts from random weights unasked") {
  const ScratchFolder folder;
  const Words command{"/usr/bin/env",
                      "HF_HUB_OFFLINE=1",
                      "HF_HUB_CACHE=" + (folder / "cache").string(),
                      program_path("train"),
                      "--data",
                      write_boxes(folder / "boxes", 2),
                      "--out",
                      folder / "run"};
  Process process(command + small_model());
  CHECK(process.wait() == 1);
  CHECK_HOLDS(process.errors(), "Give --backbone-weights");
}

TEST_CASE("config.toml repeats a run, flags override it, and --init needs no model flags") {
  const ScratchFolder folder;
  const std::string config = trained().folder / "run/config.toml";
  CHECK(run("train", {"--config", config, "--out", folder / "again"}).output == trained().output);
  CHECK(largest_difference(trained().weights, folder / "again/model.safetensors") == 0);
  CHECK_HOLDS(run("train", {"--config", config, "--out", folder / "again", "--resume", "--asfm"}, 1).errors,
              "asfm was false");

  run("train", on_cpu() + Words{"--init", trained().weights, "--data", trained().data, "--steps", "1", "--out",
                                folder / "tuned"});
  CHECK(read_safetensors(folder / "tuned/model.safetensors").metadata.at("backbone") == "pvt_v2_b0");

  run("report", {folder / "again", folder / "tuned", "--out", folder / "both"});
  for (const char* name : {">again<", ">tuned<"}) CHECK_HOLDS(read_file(folder / "both/loss.svg"), name);
  run("report", {folder / "again", "--out", folder / "tuned"}, 1);
}

TEST_CASE("prediction writes the library's map, names a broken file and does the rest") {
  const ScratchFolder folder;
  fs::copy(trained().photos, folder / "photos");
  write_file(folder / "photos/broken.jpg", "");
  const Photo wide{resize(read_image(folder / "photos/00.png"), 300, 20)};
  write_png(folder / "photos/wide.png", wide.rgb);
  const auto predict = [&](const Words& flags, int status = 0) {
    return run("predict", on_cpu() + Words{"--weights", trained().weights} + flags, status);
  };
  const Outcome outcome = predict({folder / "photos", "--out", folder / "maps"}, 1);
  CHECK_HOLDS(outcome.errors, "broken.jpg");
  CHECK_HOLDS(outcome.output, "Wrote 5 of 6");
  Predictor predictor(trained().weights, {"cpu", "fp32", 1});
  CHECK(read_image(folder / "maps/wide.png") == predictor(wide.rgb));

  predict({folder / "photos/wide.png", "--out", folder / "cut", "--cutout", "--features", "backbone.stages.0"});
  CHECK(read_image(folder / "cut/wide.png") == predictor.cut_out(wide));
  CHECK(read_image(folder / "cut/backbone.stages.0/mean/wide.png").channels == 3);
  predict({folder / "photos/wide.png", "--out", folder / "cut", "--background", "#ff0000"});
  CHECK(read_image(folder / "cut/wide.png") == predictor.cut_out(wide, {.background = Colour{255, 0, 0}}));

  predict({folder / "photos", "--out", folder / "photos"}, 1);
  CHECK(read_image(folder / "photos/wide.png") == wide.rgb);
  CHECK_HOLDS(predict({folder / "photos", "--out", folder / "no", "--model", "paanet"}, 1).errors,
              "trained with model = pasnet");
  CHECK_FALSE(fs::exists(folder / "no"));
}

TEST_CASE("a prediction's rerun does only what is missing or out of date, and keeps cut-outs") {
  const ScratchFolder folder;
  const fs::path weights = folder / "model.safetensors", out = folder / "out";
  fs::copy(trained().weights, weights);
  for (const char* name : {"photos/a.jpg", "photos/b/a.jpg"})
    write_file(folder / name, encode_jpeg(Image(9, 7, 3, 90)));
  write_file(folder / "photos/notes.txt", "");
  const auto predict = [&](const Words& flags, int status = 0) {
    return run("predict", on_cpu() + Words{"--weights", weights, folder / "photos", "--out", out} + flags, status);
  };
  const auto age = [](const fs::path& path, int hours) {
    fs::last_write_time(path, fs::file_time_type::clock::now() - std::chrono::hours(hours));
  };
  for (const fs::path& path : {weights, folder / "photos/a.jpg", folder / "photos/b/a.jpg"}) age(path, 3);
  CHECK_HOLDS(predict({"--cutout"}).errors, "Passed over 1 file");
  CHECK_HOLDS(predict({"--cutout"}).output, "Wrote 0 of 2");
  CHECK_HOLDS(predict({}, 1).errors, "is a cut-out");
  CHECK(read_image(out / "b/a.png").channels == 4);

  fs::remove(out / "a.png");
  CHECK_HOLDS(predict({"--cutout"}).output, "Wrote 1 of 2");
  for (const fs::path& path : {out / "a.png", out / "b/a.png"}) age(path, 2);
  age(folder / "photos/a.jpg", 1);
  CHECK_HOLDS(predict({"--cutout"}).output, "Wrote 1 of 2");
  age(weights, 1);
  CHECK_HOLDS(predict({"--cutout"}).output, "Wrote 1 of 2");

  write_file(folder / "photos/a.jpg", encode_jpeg(Image(11, 7, 3, 90)));  // Another photo, with an old date.
  age(folder / "photos/a.jpg", 3);
  CHECK_HOLDS(predict({"--cutout"}).output, "Wrote 1 of 2");
  CHECK(read_image(out / "a.png").width == 11);
  for (const char* colour : {"red", "blue"}) CHECK_HOLDS(predict({"--background", colour}).output, "Wrote 2 of 2");
  CHECK_HOLDS(predict({"--background", "blue", "--precision", "bf16"}).output, "Wrote 2 of 2");
}

TEST_CASE("one photo's prediction goes to a named file or through pipes, with its profile and no EXIF") {
  using namespace std::string_literals;
  const ScratchFolder folder;
  const std::string photo = folder / "photo.jpg", profile = std::string(16, 'p') + "RGB " + std::string(120, 'p');
  const std::string jpeg = encode_jpeg(read_image(trained().photos + "/00.png"), 90, {profile, 300, 300});
  write_file(photo, std::string(jpeg).insert(2, "\xff\xe1\0\x0f"s + "Exif\0\0"s + "private"));
  const Words flags = on_cpu() + Words{"--weights", trained().weights};
  run("predict", flags + Words{photo, "--cutout", "--out", folder / "new/cut.png"});
  const std::string cut = read_file(folder / "new/cut.png");
  CHECK(cut.find("private") == std::string::npos);
  Predictor predictor(trained().weights, {"cpu", "fp32", 1});
  const Photo written = decode_photo(cut), in_memory = decode_photo(predictor.cut_out(jpeg));
  CHECK(join_channels(written.rgb, written.alpha) == join_channels(in_memory.rgb, in_memory.alpha));
  for (const ImageTags& tags : {written.tags, in_memory.tags}) {
    CHECK(tags.profile == profile);
    CHECK(tags.dpi_x == doctest::Approx(300));
  }

  Process piped(Words{"/bin/sh", "-c", R"(cat "$0" | "$@")", photo, program_path("predict")} + flags +
                Words{"-", "--cutout", "--out", "-"});
  CHECK(piped.wait() == 0);
  CHECK(piped.output() == cut);

  run("predict", flags + Words{photo, "--background", photo, "--out", folder / "laid.JPG"});
  CHECK(read_file(folder / "laid.JPG").starts_with("\xff\xd8"));
  CHECK_HOLDS(run("predict", flags + Words{photo, "--cutout", "--out", folder / "a.jpg"}, 2).errors, "--background");
  CHECK_HOLDS(run("predict", flags + Words{photo, "--out", folder / "a.tif"}, 2).errors, "PNG, WebP or JPEG");
  CHECK_HOLDS(run("predict", flags + Words{photo, "--background", "redd", "--out", "-"}, 2).errors, "is no colour");
  CHECK_HOLDS(run("predict", flags + Words{trained().photos, "--out", "-"}, 2).errors, "takes one photo");
}

TEST_CASE("weights from PyTorch take their model from the flags") {
  const ScratchFolder folder;
  write_safetensors(folder / "torch.safetensors", read_safetensors(trained().weights).tensors);
  const Words flags{"--weights", folder / "torch.safetensors", trained().photos, "--out", folder / "maps"};
  CHECK_HOLDS(run("predict", flags, 1).errors, "give the right model flags");
  run("predict", flags + small_model());
}

TEST_CASE("training, evaluating its checkpoint and evaluating its maps give the same scores") {
  const ScratchFolder folder;
  run("predict", on_cpu() + Words{"--weights", trained().weights, trained().photos, "--out", folder / "maps"});
  const std::string of_maps = run("eval", {"--maps", folder / "maps", "--masks", trained().data + "/masks"}).output;
  const std::string of_weights =
      run("eval", on_cpu() + Words{"--weights", trained().weights, "--data", trained().data, "--json",
                                   folder / "new/scores.json", "--out", folder / "results"})
          .output;
  const std::string scores = trained().output.substr(trained().output.find("0."));
  const auto digits = [](std::string text) {
    std::erase_if(text, [](char letter) { return letter == ' ' || letter == '\n'; });
    return text;
  };
  REQUIRE(digits(scores).size() == 6 * kMeasures.size());
  CHECK_HOLDS(digits(of_maps), digits(scores));
  CHECK_HOLDS(digits(of_weights), digits(scores));
  CHECK_HOLDS(read_file(folder / "new/scores.json"), R"("method": "run")");
  CHECK_HOLDS(read_file(folder / "results/report.html"), "data:image/");
}

TEST_CASE("results replace only earlier ones of their kind") {
  const ScratchFolder folder;
  const std::string masks = trained().data + "/masks", run_folder = trained().folder / "run";
  const Words score{"--maps", masks, "--masks", masks};
  for (int i = 0; i < 2; ++i) run("eval", score + Words{"--out", folder / "results", "--json", folder / "scores.json"});
  CHECK_HOLDS(run("eval", score + Words{"--out", run_folder}, 1).errors, "another kind of report");
  CHECK_HOLDS(run("report", {run_folder, "--out", folder / "results"}, 1).errors, "another kind of report");
  write_file(folder / "model.safetensors", "weights");
  run("eval", score + Words{"--json", folder / "model.safetensors"}, 1);
  CHECK(read_file(folder / "model.safetensors") == "weights");
}

TEST_CASE("a folder's name that none of several data sets has is refused") {
  const Words flags{"--weights", trained().weights, "--data", trained().data, trained().data, "--masks", "typo"};
  CHECK_HOLDS(run("eval", flags, 1).errors, "has a folder named typo");
}

TEST_CASE("evaluating a checkpoint lists unpaired and unreadable files together") {
  const ScratchFolder folder;
  const fs::path set = write_boxes(folder / "set", 3);
  fs::remove(set / "masks/00.png");
  write_file(set / "images/01.png", "");
  CHECK_HOLDS(run("eval", {"--weights", trained().weights, "--data", set}, 1).errors, "2 pairs and 2 problems");
}

TEST_CASE("the benchmark ends in JSON, and profiles, counts and dumps") {
  const Words flags = small_model() + on_cpu() + Words{"--repeats", "1", "--batch", "2"};
  const std::string output =
      run("bench", flags + Words{"--job", "train", "--profile", "--counts", "--peak-gmacs", "100", "--peak-gbs", "20"})
          .output;
  for (const char* part : {"floor ms", "optimizer", "backbone", "parameters"}) CHECK_HOLDS(output, part);
  const std::string last_line = output.substr(output.rfind("\n{"));
  for (const char* key : {R"("ms": )", R"("startup_s": )", R"("peak_mib": )", "}\n"}) CHECK_HOLDS(last_line, key);
  CHECK(run("bench", flags + Words{"--dump", "graphviz"}).output.starts_with("digraph"));
}

TEST_CASE("the papers' experiments are valid") {
  for (const char* name : {"pasnet-paper", "pasnet-ablation", "paanet-paper", "paanet-ablation"}) {
    // Every variant is read and checked before the missing folders are noticed.
    const std::string file = fmt::format("{}/../recipes/{}.toml", FOVEA_TESTS_DIR, name);
    CHECK_HOLDS(run("experiment", {file}, 2).errors, "give --data, --out");
  }
}

}  // namespace
}  // namespace fovea::testing
