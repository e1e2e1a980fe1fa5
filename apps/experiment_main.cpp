#include <cstdlib>

#include "fovea/apps/command.h"
#include "fovea/apps/experiment_file.h"
#include "fovea/apps/mains.h"
#include "fovea/base/config_file.h"
#include "fovea/metrics/report/output_folder.h"
#include "fovea/metrics/report/score_table.h"
#include "fovea/training/run_folder.h"
#include "fovea/training/run_report.h"
#include "fovea/training/train.h"

namespace fovea {
namespace {

namespace fs = std::filesystem;

// A variant's finished runs.
struct Outcome {
  fs::path first_run;
  std::vector<std::string> sets;
  std::map<std::string, std::vector<Scores>> seeds;  // By data set.

  void add(const fs::path& run, const std::vector<SetScores>& scores) {
    if (sets.empty()) first_run = run;
    for (const SetScores& set : scores) {
      if (!seeds.contains(set.dataset)) sets.push_back(set.dataset);
      seeds[set.dataset].push_back(set.scores);
    }
  }
};

// The scores of a run's result, from its scores.csv; nothing unless it has reached its end. This needs neither the
// data nor the flags that the run was given, nor its checkpoint.
std::vector<SetScores> finished_scores(const fs::path& run) {
  if (!RunFolder::holds_run(run) || !fs::exists(run / "scores.csv")) return {};
  Assignments config = read_config_table(run / "config.toml").values;
  const std::string result_step = read_model_file(run).metadata["step"];
  bool finished = false;
  std::vector<SetScores> sets;
  for (auto& row : read_csv(read_file(run / "scores.csv"))) {
    finished |= config["epochs"] == std::vector{row["epoch"]} || config["steps"] == std::vector{row["step"]};
    if (row["step"] != result_step) continue;
    Scores& scores = sets.emplace_back(SetScores{row["dataset"]}).scores;
    for (const Measure& measure : kMeasures) {
      const std::string& figure = row[std::string(measure.key)];
      scores.*measure.value = figure.empty() ? std::nan("") : std::strtod(figure.c_str(), nullptr);
    }
  }
  return finished ? sets : std::vector<SetScores>();
}

void train_seed(const Variant& variant, int seed, const fs::path& out, const Console& console, Outcome& outcome) try {
  TrainOptions run = variant.options.value();
  run.recipe.seed += seed;
  run.out = run_folder(out, variant, run.recipe.seed);
  console.note("== {}, seed {}", variant.name, run.recipe.seed);
  const TrainResult result = train(run);
  if (result.interrupted) fail("the experiment was stopped; the same command continues it");
  outcome.add(run.out, result.scores);
} catch (const Error& error) {
  // Training names that flag when it cannot get the backbone. Only the user may choose to train another one.
  if (variant.fallback.empty() || std::string(error.what()).find("--backbone-weights") == std::string::npos) throw;
  const std::string word = variant.fallback.substr(variant.fallback.rfind(' ') + 1);
  fail("{}\n  Or train '{}' in its place, with --only {}", error.what(), variant.fallback,
       variant.name.find(word) == std::string::npos ? word : "'" + variant.fallback + "'");
}

// The long table is for the terminal and CSV, and has the published scores in columns of their own. In the paper's
// table they are a row below the variant's.
std::pair<Table, Table> long_and_paper_tables(const Experiment& experiment, const std::vector<Outcome>& outcomes) {
  Table table{.columns = score_columns({{"dataset"}, {"variant"}, {"seeds", {}, 0}}, experiment.measures)};
  std::vector<ScoreRow> rows;
  for (size_t v = 0; v < outcomes.size(); ++v) {
    const Variant& variant = experiment.variants[v];
    for (const std::string& set : outcomes[v].sets) {
      const std::vector<Scores>& seeds = outcomes[v].seeds.at(set);
      const auto published = variant.published.find(slug(set));
      ScoreRow own{variant.name, set}, quoted{variant.name + " (paper)", set};
      for (const Measure& measure : experiment.measures) {
        own.cells.push_back(mean_and_spread(mapped(seeds, measure.value)));
        if (published == variant.published.end()) continue;
        const auto figure = published->second.find(std::string(measure.key));
        quoted.cells.emplace_back(figure == published->second.end() ? Cell() : Cell(figure->second)).ranked = false;
      }
      std::vector<Cell>& row = table.rows.emplace_back(own.cells);
      row.insert(row.begin(), {set, variant.name, static_cast<double>(seeds.size())});
      row.insert(row.end(), quoted.cells.begin(), quoted.cells.end());
      rows.push_back(std::move(own));
      if (!quoted.cells.empty()) rows.push_back(std::move(quoted));
    }
  }
  if (rows.size() > table.rows.size()) {
    for (const Measure& measure : experiment.measures) table.columns.push_back({fmt::format("paper {}", measure.key)});
  }
  for (std::vector<Cell>& row : table.rows) row.resize(table.columns.size());
  std::ranges::stable_sort(table.rows, {}, [](const std::vector<Cell>& row) { return row[0].text; });
  return {table, paper_table(rows, experiment.measures)};
}

void run_experiment(const Experiment& experiment, const std::string& name, int seeds) {
  const Stopwatch since_start;
  const std::vector<Variant>& variants = experiment.variants;
  OutputFolder out{.title = "Experiment "};
  Console console;
  for (const Variant& variant : variants) {
    if (!variant.options) continue;
    const TrainOptions& options = *variant.options;
    if (options.out.empty() || (options.test.empty() && options.recipe.validation == 0)) {
      fail<UsageError>("give --data, --out, and --test or --validation");
    }
    if (out.path.empty()) out.path = options.out;
    console.quiet = options.quiet || !Job::current().leads();
  }
  if (Job::current().leads()) out.prepare({"report.html", "table.csv", "table.md", "table.tex"});

  // Seeds are the outer loop, so that every variant has been tried before any is repeated.
  std::vector<Outcome> outcomes(variants.size());
  for (int seed = 0; seed < seeds; ++seed) {
    for (size_t v = 0; v < variants.size(); ++v) {
      if (variants[v].options) train_seed(variants[v], seed, out.path, console, outcomes[v]);
    }
  }
  if (!Job::current().leads()) return;

  Paths first_runs;
  std::vector<std::string> names;
  for (size_t v = 0; v < variants.size(); ++v) {
    if (!variants[v].options) {
      for (const std::string& run : subfolders(out.path / slug(variants[v].name)))
        outcomes[v].add(run, finished_scores(run));
    }
    if (outcomes[v].sets.empty()) continue;
    first_runs.push_back(outcomes[v].first_run);
    names.push_back(variants[v].name);
  }
  const auto [long_table, paper] = long_and_paper_tables(experiment, outcomes);
  out.write("table.csv", to_csv(long_table));
  out.write("table.md", to_markdown(paper));
  out.write("table.tex", to_latex(paper));
  Page page(out.title + name);
  page.table(paper);
  page.heading("The first seed's losses");
  page.plots({overlay_losses(first_runs, names)});
  const fs::path report = out.write("report.html", page.html());
  console.note("The experiment took {}. Report: {}", duration_text(since_start.seconds()), report.string());
  print_result(to_text(long_table));
}

}  // namespace

int experiment_main(int argc, char** argv) {
  fs::path file;
  int seeds = 1;
  std::string only;
  Paths measures;  // Keys, in the only type of list that a setting can have.
  const Settings own = {
      {"file", &file, "FILE.toml", "The experiment: its variants, and their published scores"},
      {"seeds", &seeds, "N", "Runs of each variant, with seeds counted up from --seed", 1, 1000},
      {"only", &only, "TEXT", "Train only the variants whose names hold this text; finished ones stay in the table"},
  };
  const Settings columns = {{"measures", &measures, "KEY", "The table's columns, in place of the file's"}};
  TrainOptions defaults;
  const Command command{
      "fovea-experiment",
      "Trains each variant in a file, and prints their scores beside the published ones. It skips "
      "finished runs.\nThe other flags are fovea-train's, and override the file.",
      R"(  fovea-experiment recipes/pasnet-paper.toml --data DUTS-TR --test DUTS-TE ECSSD --out runs/paper
  fovea-experiment recipes/paanet-ablation.toml --data DUTS-TR --test ECSSD --seeds 3 --out runs/ablation)",
      own + columns + defaults.settings(),
      {"file"},
      "file"};
  return run_command(argc, argv, command, [&](Assignments flags) {
    consume_assignments(own, flags);
    run_experiment(read_experiment(file, only, flags), file.stem(), seeds);
    return 0;
  });
}

}  // namespace fovea
