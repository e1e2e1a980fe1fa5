#include "fovea/metrics/evaluation.h"

#include <doctest/doctest.h>

#include "examples/demo/synthetic.h"
#include "fovea/base/file.h"
#include "fovea/data/image/image_file.h"
#include "fovea/metrics/results.h"
#include "tests/support/scratch_folder.h"

namespace fovea::testing {
namespace {

using doctest::Approx;
using doctest::Contains;
namespace fs = std::filesystem;

constexpr int kPairs = 12;

// A data set, and the maps of two methods: the masks themselves, and the photos in grey.
struct Study : ScratchFolder {
  explicit Study(const std::string& poor_name = "grey")
      : methods{{{"exact", path() / "exact"}, {poor_name, path() / poor_name}}} {
    write_synthetic_set(path() / "set", {.count = kPairs, .size = 24});
    masks = scan_data_set(path() / "set");
    fs::copy(path() / "set/masks", methods[0].folder);
    for (const Pair& pair : masks.pairs)
      write_png(methods[1].folder / (pair.name + ".png"), to_grey(read_image(pair.image)));
  }
  std::vector<Evaluation> evaluate(int threads = 0) const { return evaluate_maps(methods, masks, threads); }

  std::array<MapFolder, 2> methods;
  DataSet masks;
};

size_t occurrences(const std::string& text, const std::string& part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

TEST_CASE("a set's scores come from the mean of its images' scores and curves") {
  const Study study;
  const Evaluation grey = study.evaluate()[1];
  CHECK(grey.method == "grey");
  CHECK(grey.dataset == "set");
  double sm = 0, max_f = 0, f = 0, max_of_maxima = 0;
  for (const Pair& pair : study.masks.pairs) {
    const Measurement one = measure(grey.map_of(pair), read_mask(pair.mask));
    sm += one.scores.sm / kPairs;
    f += one.curves.f[100] / kPairs;
    max_of_maxima += one.scores.max_f / kPairs;
  }
  for (const double value : grey.curves.f) max_f = std::max(max_f, value);
  CHECK(grey.scores.sm == Approx(sm).epsilon(1e-10));
  CHECK(grey.curves.f[100] == Approx(f).epsilon(1e-10));
  CHECK(grey.scores.max_f == max_f);
  CHECK(grey.scores.max_f < max_of_maxima);
  CHECK(grey.scores.max_f_of_means >= max_f);
}

TEST_CASE("the result has the same bits for any threads and any order") {
  const Study study;
  const Evaluation alone = study.evaluate(1)[1];
  Evaluator backwards("grey", study.masks);
  for (int i = kPairs - 1; i >= 0; --i) backwards.add(i, alone.map_of(study.masks.pairs[i]));
  for (const Evaluation& other : {study.evaluate(5)[1], backwards.finish()}) {
    for (const Measure& each : kMeasures) CHECK(other.scores.*each.value == alone.scores.*each.value);
    CHECK(other.curves.e == alone.curves.e);
  }
}

TEST_CASE("an evaluator takes each pair exactly once") {
  const Study study;
  Evaluator evaluator("model", study.masks);
  evaluator.add(0, Image(4, 4, 1));
  CHECK_THROWS_WITH(evaluator.add(0, Image(4, 4, 1)), Contains("scored twice"));
  CHECK_THROWS_WITH(evaluator.finish(), Contains("00001.png was not scored"));
}

TEST_CASE("resized and spare maps are said; missing and unreadable ones are one error") {
  const Study study;
  write_png(study / "exact/00003.png", resize(read_mask(study / "exact/00003.png"), 60, 60));
  write_png(study / "exact/spare.png", Image(4, 4, 1));
  const Evaluation exact = study.evaluate()[0];
  CHECK(exact.notes == std::vector<std::string>{"exact on set: resized 1 of 12 maps to the mask's size",
                                                "exact on set: left out 1 map without a mask"});
  CHECK(exact.images[3].scores.max_f > 0.95);
  fs::remove(study / "grey/00005.png");
  write_file(study / "exact/00007.png", "");
  CHECK_THROWS_WITH(study.evaluate(), Contains("00005.png: no map for it in"));
  CHECK_THROWS_WITH(study.evaluate(), Contains("00007.png: the file is empty"));
}

TEST_CASE("masks without a foreground are counted") {
  const Study study;
  const std::string mask = study.masks.pairs[2].mask;
  const Image size = read_mask(mask);
  write_png(mask, Image(size.width, size.height, 1, 100));
  CHECK(study.evaluate()[1].notes == std::vector<std::string>{"set: no foreground in 1 of 12 masks"});
}

TEST_CASE("maps that all carry one suffix are paired, and one that lies across its mask is not squashed") {
  Study study;
  for (const Pair& pair : study.masks.pairs)
    fs::rename(study / "exact" / (pair.name + ".png"), study / "exact" / (pair.name + "_sal.png"));
  CHECK(study.evaluate()[0].scores.max_f == Approx(1));
  write_png(study.masks.pairs[0].mask, Image(30, 20, 1));
  write_png(study / "exact/00000_sal.png", Image(20, 30, 1));
  study.masks.pairs[0].image.clear();
  CHECK_THROWS_WITH(study.evaluate(), Contains("00000_sal.png is 20 x 30, and its mask lies across it"));
}

TEST_CASE("new results take the place of earlier ones, plots included, but not of what the user has touched") {
  const Study study;
  std::vector<Evaluation> evaluations = study.evaluate();
  const fs::path out = study / "out";
  write_results(out, evaluations);
  fs::copy(out / "set-pr.svg", out / "kept-pr.svg");
  write_file(out / "set-f.svg", read_file(out / "set-f.svg").insert(5, " "));
  for (Evaluation& evaluation : evaluations) evaluation.dataset = "other";
  write_results(out, evaluations);
  for (const char* name : {"kept-pr.svg", "set-f.svg", "other-pr.svg"}) CHECK(fs::exists(out / name));
  for (const char* name : {"set-pr.svg", "set-e.svg", "set-roc.svg", "set-sm-mae.svg"})
    CHECK_FALSE(fs::exists(out / name));

  const std::string latex = read_file(out / "results.tex");
  for (const std::string& edited : {"\\centering" + latex, latex + "\\caption{Ours}"}) {
    write_file(out / "results.tex", edited);
    CHECK_THROWS_WITH(write_results(out, evaluations), Contains("results.tex would be replaced"));
  }

  // As version 0.1 wrote them, with no checksum.
  write_file(out / "results.tex", "% Needs \\usepackage{booktabs}.\n\\begin{tabular}{llrrrrrrrrrrrr}\n");
  write_file(out / "results.md", "| method | dataset | images | mae ↓ | sm ↑ | max\\_f ↑ |\n");
  for (const char* name : {"report.html", "other-pr.svg"}) {
    const std::string text = read_file(out / name);
    write_file(out / name, text.substr(0, text.rfind("\n<!--")));
  }
  write_results(out, evaluations);
  CHECK(read_file(out / "results.tex") == latex);
}

TEST_CASE("the results hold every method, and names stay text in each file") {
  const Study study("=<b>\"x\",_\xff");
  std::vector<Evaluation> evaluations = study.evaluate();
  evaluations[0].multiply_adds = 10.4e9;
  write_file(study / "set/images/00000.jpg", "");
  const std::string report = read_file(write_results(study / "out", evaluations));
  const auto holds = [&](const char* file, const std::string& part) {
    return occurrences(read_file(study / "out" / file), part);
  };
  CHECK(holds("results.json", "\"method\": \"=<b>\\\"x\\\",_\uFFFD\"") == 1);
  CHECK(holds("results.json", "\"images\": 12,") == 2);
  for (const Measure& each : kMeasures) CHECK(holds("results.json", '"' + std::string(each.key) + "\": ") == 2);
  CHECK(holds("results.csv", "\n\"'=<b>\"\"x\"\",_\uFFFD\",set,12,") == 1);
  CHECK(holds("per_image.csv", "\n\"'=") == kPairs);
  CHECK(holds("curves.csv", "\nexact,set,") == kThresholds);
  CHECK(holds("results.md", R"(| =\<b\>"x",\_)") == 1);
  CHECK(holds("results.tex", "& 10.40 \\\\") == 1);
  CHECK(holds("results.tex", "\\textbf") == kMeasures.size());
  for (const char* plot : {"set-pr.svg", "set-f.svg", "set-e.svg", "set-roc.svg", "set-sm-mae.svg"}) {
    CHECK(holds(plot, "=&lt;b&gt;&quot;x&quot;") == 1);
  }
  CHECK(occurrences(report, "<b>\"x") == 0);
  CHECK(occurrences(report, "role=\"img\"") == 5);
  CHECK(occurrences(report, "src=\"data:image/png") == 11 * 3);
  CHECK(occurrences(report, "src=") == occurrences(report, "src=\"data:"));

  const auto total = [&](int i) { return evaluations[0].images[i].scores.sm + evaluations[1].images[i].scores.sm; };
  int worst = 0;
  for (int i = 0; i < kPairs; ++i) worst = total(i) < total(worst) ? i : worst;
  CHECK(report.substr(report.find("<tr><td>000") + 8, 5) == study.masks.pairs[worst].name);
}

}  // namespace
}  // namespace fovea::testing
