#include "fovea/apps/experiment_file.h"

#include <cctype>

#include "fovea/base/config_file.h"
#include "fovea/base/text.h"
#include "fovea/training/identity.h"

namespace fovea {
namespace {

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

// Read as those of the variant's first run, which supplies the model flags if the file given to --init has gone.
TrainOptions options_of(const Variant& variant, const Assignments& assignments) {
  TrainOptions asked;
  apply_assignments(asked.settings(), assignments);
  const std::filesystem::path first_run = run_folder(asked.out, variant, asked.recipe.seed);
  TrainOptions options = TrainOptions::from(overlay(assignments, {{"out", {first_run}}, {"resume", {"true"}}}));
  options.out = asked.out;
  options.model.validate();
  return options;
}

void require_new(const Variant& variant, const std::vector<Variant>& others) {
  for (const Variant& other : others) {
    if (slug(other.name) == slug(variant.name)) {
      fail<UsageError>("the variants '{}' and '{}' would share a folder", other.name, variant.name);
    }
    if (other.options && variant.options && config_text(*other.options) == config_text(*variant.options)) {
      fail<UsageError>("the variants '{}' and '{}' would be the same run; --only leaves some out", other.name,
                       variant.name);
    }
  }
}

}  // namespace

Experiment read_experiment(const std::filesystem::path& file, const std::string& only, Assignments flags) {
  ConfigTable top = read_config_table(file);
  Experiment experiment;
  if (flags.contains("measures")) top.values["measures"] = take(flags, "measures");
  for (const std::string& key : take(top.values, "measures")) experiment.measures.push_back(find_measure(key));
  if (experiment.measures.empty()) experiment.measures.assign(kMeasures.begin(), kMeasures.end());
  std::vector<ConfigTable> tables = take(top.tables, "variant");
  TrainOptions scratch;
  const Assignments shared = checked_values(top, scratch.settings(), file);

  std::vector<Variant>& variants = experiment.variants;
  const auto picked = [&](const Variant& one) {
    return lower_case(one.name).find(lower_case(only)) != std::string::npos;
  };
  for (ConfigTable& table : tables) {
    const std::vector<std::string> name = take(table.values, "name");
    if (name.size() != 1 || slug(name[0]).empty()) fail<UsageError>("{}: a variant has no name", file.string());
    Variant variant{name[0]};
    for (const ConfigTable& sets : take(table.tables, "published")) read_published(sets, variant);
    bool is_fallback = false;
    consume_assignments({{"fallback", &is_fallback}}, table.values);
    const Assignments own = checked_values(table, scratch.settings(), file);
    if (is_fallback && !variants.empty() && picked(variants.back())) {
      variants.back().fallback = variant.name;
    } else if (picked(variant)) {
      variant.options = options_of(variant, overlay(overlay(shared, own), flags));
    }
    require_new(variant, variants);
    variants.push_back(std::move(variant));
  }
  if (std::ranges::none_of(variants, [](const Variant& variant) { return variant.options.has_value(); })) {
    fail<UsageError>("{} has no [[variant]]{}", file.string(), only.empty() ? "" : " whose name holds '" + only + "'");
  }
  return experiment;
}

std::filesystem::path run_folder(const std::filesystem::path& out, const Variant& variant, int64_t seed) {
  return out / slug(variant.name) / fmt::format("seed-{}", seed);
}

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

}  // namespace fovea
