#include "fovea/apps/experiment.h"

#include <algorithm>
#include <cctype>

#include "fovea/base/config_file.h"
#include "fovea/base/console.h"
#include "fovea/base/file.h"
#include "fovea/base/text.h"
#include "fovea/runtime/ranks.h"
#include "fovea/training/identity.h"
#include "fovea/training/run_folder.h"
#include "fovea/training/run_report.h"
#include "fovea/training/train.h"

namespace fovea {
namespace {

namespace fs = std::filesystem;

struct Variant {
  std::string name;
  TrainOptions options;
  std::map<std::string, std::map<std::string, double>> published;  // by the data set's slug, then by measure
  std::vector<std::vector<SetScores>> seeds;
  std::shared_ptr<const Variant> fallback;  // runs in its place if its backbone cannot be downloaded
};

struct Experiment {
  std::vector<Measure> measures;
  std::vector<Variant> variants;
};

// "PVTv2 + DLRB" becomes "pvtv2-dlrb".
std::string slug(const std::string& name) {
  std::string text;
  for (const char letter : lower_case(name)) {
    if (std::isalnum(static_cast<unsigned char>(letter)) || static_cast<unsigned char>(letter) > 127) {
      text += letter;
    } else if (!text.empty() && text.back() != '-') {
      text += '-';
    }
  }
  return text.substr(0, text.find_last_not_of('-') + 1);
}

// Removes a key from a table.
template <typename Map>
typename Map::mapped_type take(Map& map, const std::string& key) {
  auto entry = map.extract(key);
  return entry.empty() ? typename Map::mapped_type{} : std::move(entry.mapped());
}

void read_published(const ConfigTable& sets, Variant& variant) {
  for (const auto& [set, tables] : sets.tables) {
    for (const auto& [key, texts] : tables[0].values) {
      double& score = variant.published[slug(set)][std::string(find_measure(key).key)];
      apply_assignments({{key, &score}}, {{key, texts}});
    }
  }
}

Experiment read_experiment(const ExperimentOptions& options, const Assignments& flags) {
  ConfigTable file = read_config_table(options.file);
  Experiment experiment;
  for (const std::string& key : take(file.values, "measures")) experiment.measures.push_back(find_measure(key));
  if (experiment.measures.empty()) experiment.measures.assign(kMeasures.begin(), kMeasures.end());
  std::vector<ConfigTable> tables = take(file.tables, "variant");
  TrainOptions scratch;
  const Assignments shared = checked_values(file, scratch.settings(), options.file);

  bool took_last = false;
  for (ConfigTable& table : tables) {
    const std::vector<std::string> name = take(table.values, "name");
    if (name.size() != 1 || slug(name[0]).empty()) throw UsageError(options.file.string() + ": a variant has no name");
    bool is_fallback = false;
    const Settings own_settings{{"fallback", &is_fallback}};
    apply_assignments(own_settings, take_assignments(own_settings, table.values));
    is_fallback &= took_last;  // Alone, it is a variant like any other.
    took_last = lower_case(name[0]).find(lower_case(options.only)) != std::string::npos;
    if (!took_last) continue;
    Variant variant{name[0]};
    for (const ConfigTable& sets : take(table.tables, "published")) read_published(sets, variant);
    const Assignments own = checked_values(table, scratch.settings(), options.file);
    variant.options = TrainOptions::from(overlay(overlay(shared, own), flags));
    variant.options.model.validate();
    if (is_fallback) {
      Variant& last = experiment.variants.back();
      if (!flags.contains("backbone") && last.options.backbone_weights.empty() && last.options.init.empty()) {
        last.fallback = std::make_shared<Variant>(std::move(variant));
      }
      continue;
    }
    for (const Variant& earlier : experiment.variants) {
      if (slug(earlier.name) != slug(variant.name) && config_text(earlier.options) != config_text(variant.options))
        continue;
      throw UsageError(fmt::format("the variants '{}' and '{}' would be the same run; --only leaves some out",
                                   earlier.name, variant.name));
    }
    experiment.variants.push_back(std::move(variant));
  }
  if (experiment.variants.empty()) {
    throw UsageError(fmt::format("{} has no [[variant]]{}", options.file.string(),
                                 options.only.empty() ? "" : " whose name holds '" + options.only + "'"));
  }
  return experiment;
}

fs::path run_path(const fs::path& out, const Variant& variant, int seed) {
  return out / slug(variant.name) / fmt::format("seed-{}", variant.options.recipe.seed + seed);
}

// Whichever of the two has begun goes on, whatever the hub says today.
bool needs_fallback(const fs::path& out, const Variant& variant, const Console& console) {
  if (RunFolder::holds_run(run_path(out, variant, 0))) return false;
  if (RunFolder::holds_run(run_path(out, *variant.fallback, 0))) return true;
  try {
    locate_backbone(variant.options.model.config.backbone_info().hub_id, console);
    return false;
  } catch (const Error& error) {
    console.note(error.what());
    return true;
  }
}

Table results_table(const Experiment& experiment) {
  Table table{.columns = {{"dataset"}, {"variant"}, {"seeds", {}, 0}}, .group_column = 0};
  for (const Measure& measure : experiment.measures) {
    const Better better = measure.higher_is_better ? Better::kHigher : Better::kLower;
    table.columns.push_back({std::string(measure.key), better, 4, std::string(measure.latex)});
  }
  std::vector<std::string> sets;
  bool any_published = false;
  for (const Variant& variant : experiment.variants) {
    for (const SetScores& set : variant.seeds[0]) {
      if (std::find(sets.begin(), sets.end(), set.dataset) == sets.end()) sets.push_back(set.dataset);
      any_published |= variant.published.contains(slug(set.dataset));
    }
  }
  const std::span<const Measure> published(experiment.measures.data(), any_published ? experiment.measures.size() : 0);
  for (const Measure& measure : published) {
    table.columns.push_back({fmt::format("paper {}", measure.key), {}, 4, fmt::format("Paper {}", measure.latex)});
  }

  for (const std::string& set : sets) {
    for (const Variant& variant : experiment.variants) {
      const std::vector<SetScores>& first = variant.seeds[0];
      const size_t index =
          std::find_if(first.begin(), first.end(), [&](auto& s) { return s.dataset == set; }) - first.begin();
      if (index == first.size()) continue;
      std::vector<Cell>& row = table.rows.emplace_back();
      row = {set, variant.name, static_cast<double>(variant.seeds.size())};
      for (const Measure& measure : experiment.measures) {
        std::vector<double> samples(variant.seeds.size());
        for (size_t i = 0; i < samples.size(); ++i) samples[i] = variant.seeds[i][index].scores.*measure.value;
        row.push_back(mean_and_spread(samples));
      }
      const auto paper = variant.published.find(slug(set));
      for (const Measure& measure : published) {
        const std::string key(measure.key);
        row.push_back(paper != variant.published.end() && paper->second.contains(key) ? Cell(paper->second.at(key))
                                                                                      : Cell());
      }
    }
  }
  return table;
}

}  // namespace

Settings ExperimentOptions::settings() {
  return {
      {"file", &file, "FILE.toml", "The experiment: its variants, and their published scores"},
      {"seeds", &seeds, "N", "Runs of each variant, with seeds counted up from --seed", 1, 1000},
      {"only", &only, "TEXT", "Run only the variants whose names hold this text"},
  };
}

Table run_experiment(const ExperimentOptions& options, const Assignments& flags) {
  const Stopwatch since_start;
  Experiment experiment = read_experiment(options, flags);
  const fs::path out = experiment.variants[0].options.out;
  for (const Variant& variant : experiment.variants) {
    if (variant.options.out.empty() || (variant.options.test.empty() && variant.options.recipe.validation == 0)) {
      throw UsageError("give --data, --out, and --test or --validation");
    }
  }
  const std::string title_start = "Experiment ";
  require_no_other_report(out, title_start);
  const Console console{experiment.variants[0].options.quiet || !Job::current().leads()};

  for (Variant& variant : experiment.variants) {
    if (!variant.fallback || !Job::current().any(Job::current().leads() && needs_fallback(out, variant, console)))
      continue;
    console.note(fmt::format("'{}' runs in place of '{}', whose backbone could not be downloaded",
                             variant.fallback->name, variant.name));
    variant = Variant(*variant.fallback);
  }

  // Seeds are the outer loop, so that every variant has been tried before any is repeated.
  Paths first_runs;
  std::vector<std::string> names;
  for (int seed = 0; seed < options.seeds; ++seed) {
    for (Variant& variant : experiment.variants) {
      TrainOptions run = variant.options;
      run.recipe.seed += seed;
      run.out = run_path(out, variant, seed);
      run.resume = true;
      console.note(fmt::format("== {}, seed {}", variant.name, run.recipe.seed));
      const TrainResult result = train(run);
      if (result.interrupted) fail("the experiment was stopped; the same command continues it");
      variant.seeds.push_back(result.scores);
      if (seed > 0) continue;
      first_runs.push_back(run.out);
      names.push_back(variant.name);
    }
  }
  if (!Job::current().leads()) return {};

  Table table = results_table(experiment);
  write_file(out / "table.csv", to_csv(table));
  write_file(out / "table.md", to_markdown(table));
  write_file(out / "table.tex", to_latex(table));
  Page page(title_start + options.file.stem().string());
  page.table(table);
  page.heading("The first seed's losses");
  page.plots({overlay_losses(first_runs, names)});
  write_file(out / "report.html", page.html());
  console.note(fmt::format("The experiment took {}. Report: {}", duration_text(since_start.seconds()),
                           (out / "report.html").string()));
  return table;
}

}  // namespace fovea
