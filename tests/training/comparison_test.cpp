// fovea-eval's tables of several methods, and fovea-experiment.

#include <algorithm>

#include "fovea/data/image/image_file.h"
#include "fovea/metrics/report/table.h"
#include "tests/training/fixtures.h"

namespace fovea::testing {
namespace {

using Words = std::vector<std::string>;

struct Outcome {
  std::string output, errors;
};

// With no hub to ask.
Outcome run(const std::string& program, const Words& flags, int expected_status = 0) {
  const ScratchFolder cache;
  Process process(Words{"/usr/bin/env", "HF_HUB_OFFLINE=1", "HF_HUB_CACHE=" + cache.path().string(),
                        FOVEA_BIN_DIR "/fovea-" + program} +
                  flags + Words{"--device", "cpu", "--precision", "fp32", "--threads", "1"});
  const int status = process.wait();
  INFO(program, ": ", process.errors());
  CHECK(status == expected_status);
  return {process.output(), process.errors()};
}

// Sets A and B of masks alone, in which half of each is foreground, and maps that get 0, 1 or 2 of their 8 rows wrong.
struct Published : ScratchFolder {
  Published() {
    write("gt/A", 0);
    write("gt/B/GT", 0);
    write("maps/late/b", 1);
    write("maps/lr=1/A", 1);
    write("maps/lr=1/B", 2);
    write("maps/best/A", 0);
    write("maps/best/B", 0);
  }
  void write(const std::string& folder, int wrong_rows) const {
    Image image(8, 8, 1);
    std::fill_n(image.pixels.begin(), 8 * (4 + wrong_rows), 255);
    write_png(path() / folder / "x.png", image);
  }
  std::string at(const std::string& name) const { return path() / name; }
};

TEST_CASE("one call sets several methods' maps of several sets in a paper's table") {
  const Published in;
  const Outcome outcome =
      run("eval", {"--maps", in.at("maps/late"), in.at("maps/lr=1"), "Ours (k=3)=" + in.at("maps/best"), "--data",
                   in.at("gt/A"), "Set B=" + in.at("gt/B"), "--measures", "mae", "--out", in.at("out")});
  CHECK(read_file(in / "out/results.md")
            .starts_with("| Method | A<br>MAE ↓ | Set B<br>MAE ↓ |\n"
                         "| --- | ---: | ---: |\n"
                         "| late | - | *0.1250* |\n"
                         "| lr=1 | *0.1250* | 0.2500 |\n"
                         "| Ours (k=3) | **0.0000** | **0.0000** |\n"));
  CHECK_HOLDS(read_file(in / "out/results.tex"), "lr=1 & \\underline{0.1250} & 0.2500 \\\\\n");
  CHECK_HOLDS(read_file(in / "out/results.csv"), "lr=1,Set B,1,0.25,");
  CHECK_HOLDS(outcome.errors, "late has no folder of maps for:\n  A");
  CHECK(outcome.output.starts_with("method      dataset  images     mae\n"));

  const Words sets{"--data", in.at("gt/A"), in.at("gt/B")};
  CHECK(run("eval", Words{"--maps", in.at("maps/late"), "--quiet"} + sets).errors.empty());
  CHECK_HOLDS(run("eval", Words{"--maps", in.at("maps")} + sets, 1).errors, "has no folder of maps");
  CHECK_HOLDS(run("eval", Words{"--maps", in.at("maps/best"), "--measures", "f"} + sets, 2).errors, "max_f");
  CHECK_HOLDS(run("eval", Words{"--maps", "X=" + in.at("maps/best"), "X=" + in.at("maps/late")} + sets, 2).errors,
              "'X' is given twice");
}

TEST_CASE("fovea-eval pairs the folders that --images and --masks name") {
  const Published in;
  in.write("shots", 3);
  fs::copy(in / "shots/x.png", in / "shots/x.jpg");
  run("eval",
      {"--maps", in.at("maps/best/A"), "--images", in.at("shots"), "--masks", in.at("gt/A"), "--out", in.at("out")});
  CHECK(read_csv(read_file(in / "out/results.csv")).at(0).at("mae") == "0");
  CHECK_HOLDS(read_file(in / "out/report.html"), "<th>Photo</th>");
}

TEST_CASE("fovea-eval finds a bad checkpoint before it scores anything") {
  const Published in;
  write_boxes(in / "boxes", 2);
  const Words flags{"--maps", in.at("maps/best/A"), "--weights", in.at("absent"), "--data", in.at("boxes")};
  CHECK_HOLDS(run("eval", flags, 1).errors, "absent");  // Scoring the maps would fail with another message.
}

TEST_CASE("fovea-eval replaces no file of the user's, and says so before it writes any") {
  const Published in;
  const Words score{"--maps", in.at("maps/best"), "--masks", in.at("gt/A")};
  for (int i = 0; i < 2; ++i) run("eval", score + Words{"--out", in.at("out"), "--json", in.at("scores")});
  for (const char* name : {"mine/results.tex", "theirs/results.md", "plots/A-pr.svg"}) {
    write_file(in / name, "my work");
    CHECK_HOLDS(run("eval", score + Words{"--out", (in / name).parent_path()}, 1).errors, name);
    CHECK(read_file(in / name) == "my work");
    CHECK_FALSE(fs::exists((in / name).parent_path() / "results.json"));
  }
  write_file(in / "package.json", "{}");
  run("eval", score + Words{"--json", in.at("package.json")}, 1);
  CHECK(read_file(in / "package.json") == "{}");
}

// Variants of the smallest of the papers' networks, of one step each.
struct Grid : ScratchFolder {
  explicit Grid(const std::string& variants) {
    write_boxes(path() / "boxes", 2);
    write_file(
        path() / "grid.toml",
        "measures = ['sm']\nsteps = 1\nsize = 32\nbackbone = 'pvt_v2_b0'\nasfm = false\nsrm = false\ndlrb = false\n" +
            variants);
  }
  Outcome run(const Words& flags, int status = 0) const {
    const std::string boxes = path() / "boxes";
    return testing::run("experiment",
                        Words{path() / "grid.toml", "--data", boxes, "--test", boxes, "--out", path() / "out"} + flags,
                        status);
  }
  std::string file(const std::string& name) const { return read_file(path() / "out" / name); }
};

TEST_CASE("an experiment trains each run once, and its table holds all that have finished") {
  const Grid grid(R"(backbone-weights = "none"
[[variant]]
name = "Slow & steady"
published = { BOXES = { sm = 0.9876 } }
[[variant]]
name = "Fast"
lr = 0.001
)");
  write_file(grid / "out/table.tex", "my table");
  CHECK_HOLDS(grid.run({}, 1).errors, "table.tex would be replaced");
  CHECK_FALSE(fs::exists(grid / "out/fast"));
  fs::remove(grid / "out/table.tex");

  grid.run({"--only", "fast", "--seeds", "2"});
  const auto fast = read_csv(grid.file("table.csv"));
  REQUIRE(fast.size() == 1);
  fs::remove(grid / "out/fast/seed-0/resume.safetensors");
  const std::string table = grid.run({"--only", "slow"}).output;
  for (const char* part : {"paper sm", "0.9876", "Fast", "±"}) CHECK_HOLDS(table, part);
  auto rows = read_csv(grid.file("table.csv"));
  REQUIRE(rows.size() == 2);
  for (const char* column : {"variant", "seeds", "sm", "sm_spread"}) CHECK(rows[1].at(column) == fast[0].at(column));
  CHECK_HOLDS(grid.file("table.tex"), "Slow \\& steady (paper) & 0.9876 \\\\\n");

  const auto saved_at = fs::last_write_time(grid / "out/fast/seed-0/model.safetensors");
  CHECK(grid.run({"--only", "fast", "--seeds", "2", "--quiet"}).output == table);
  CHECK((fs::last_write_time(grid / "out/fast/seed-0/model.safetensors") == saved_at));
  CHECK_HOLDS(grid.run({"--lr", "1"}, 2).errors, "would be the same run");

  // As if the run had been given more steps, and stopped.
  std::string config = grid.file("fast/seed-1/config.toml");
  write_file(grid / "out/fast/seed-1/config.toml", config.replace(config.find("\nsteps = 1"), 10, "\nsteps = 2"));
  grid.run({"--only", "slow"});
  CHECK(read_csv(grid.file("table.csv")).at(1).at("seeds") == "1");

  const std::string scores = run("eval", {"--weights", "Fast=" + (grid / "out/fast/seed-0").string(), "--maps",
                                          grid / "boxes/masks", "--data", grid / "boxes", "--out", grid / "scores"})
                                 .output;
  CHECK_HOLDS(scores, fmt::format("{:.4f}", std::stod(read_csv(grid.file("table.csv")).at(1).at("sm"))));
  CHECK_HOLDS(read_file(grid / "scores/results.md"), "| Speed and cost<br>GMACs ↓ |\n");
}

TEST_CASE("an experiment's rerun does not need the file that it started from") {
  const Grid grid("[[variant]]\nname = 'Net'\n");
  grid.run({"--backbone-weights", "none"});
  fs::rename(grid / "out", grid / "base");
  const Words flags{"--init", grid / "base/net/seed-0", "--seed", "3"};
  const std::string table = grid.run(flags).output;
  fs::remove_all(grid / "base");
  CHECK(grid.run(flags).output == table);
}

TEST_CASE("without its backbone an experiment stops, and trains another only if asked") {
  const Grid grid(R"([[variant]]
name = "Net"
[[variant]]
name = "Net on ResNet-50"
fallback = true
backbone-weights = "none"
)");
  const std::string errors = grid.run({}, 1).errors;
  for (const char* flag : {"--only ResNet-50", "--backbone-weights"}) CHECK_HOLDS(errors, flag);
  CHECK_FALSE(fs::exists(grid / "out/net-on-resnet-50"));
  CHECK_HOLDS(grid.run({"--only", "ResNet-50"}).output, "Net on ResNet-50");
}

TEST_CASE("no fallback is trained unasked, however many follow a variant") {
  const Grid grid(R"(backbone-weights = "none"
variant = [{name = "Net"}, {name = "Second", fallback = true, lr = 0.1}, {name = "Third", fallback = true, lr = 0.2}]
)");
  grid.run({"--measures", "mae"});
  CHECK(grid.file("table.csv").starts_with("dataset,variant,seeds,mae\n"));
  CHECK(read_csv(grid.file("table.csv")).size() == 1);
}

}  // namespace
}  // namespace fovea::testing
