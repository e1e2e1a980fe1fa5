#include "fovea/apps/benchmark.h"

#include <algorithm>
#include <functional>
#include <map>

#include "fovea/metrics/report/table.h"

namespace fovea {
namespace {

struct Cost {
  double calls = 0, seconds = 0, floor = 0, bytes = 0, multiply_adds = 0;
  std::string first_scope;
};

std::string shapes_of(const Specs& specs) {
  constexpr size_t kShown = 2;
  std::string text;
  for (size_t i = 0; i < std::min(specs.size(), kShown); ++i) text += to_string(specs[i].shape);
  std::erase(text, ' ');
  return specs.size() > kShown ? fmt::format("{}+{}", text, specs.size() - kShown) : text;
}

std::string module_of(const Step& step, int depth) {
  const std::string path = step.scope;
  size_t end = 0;
  for (int level = 0; level < depth && end != std::string::npos; ++level) end = path.find('.', end + 1);
  return path.empty() ? "(none)" : path.substr(0, end);
}

}  // namespace

std::string profile_tables(const Program& program, const std::vector<double>& seconds, const Limits& limits, int depth,
                           size_t max_rows) {
  const auto table = [&](const std::string& title, bool with_scope,
                         const std::function<std::string(const Step&)>& key) {
    std::map<std::string, Cost> groups;
    for (size_t i = 0; i < program.steps.size(); ++i) {
      const Step& step = program.steps[i];
      const auto bytes = static_cast<double>(step.bytes()), multiply_adds = static_cast<double>(step.multiply_adds());
      for (Cost* cost : {&groups[key(step)], &groups["(all)"]}) {
        if (cost->calls++ == 0 && cost != &groups["(all)"]) cost->first_scope = step.scope;
        cost->seconds += seconds[i];
        cost->floor += std::max(bytes / limits.bytes_per_second, multiply_adds / limits.multiply_adds_per_second);
        cost->bytes += bytes;
        cost->multiply_adds += multiply_adds;
      }
    }
    std::vector<std::pair<std::string, Cost>> sorted(groups.begin(), groups.end());
    std::ranges::stable_sort(sorted, [](auto& a, auto& b) { return a.second.seconds > b.second.seconds; });
    sorted.resize(std::min(sorted.size(), max_rows + 1));
    Table result{{{title},
                  {"calls", {}, 0},
                  {"ms", {}, 3},
                  {"floor ms", {}, 3},
                  {"gap ms", {}, 3},
                  {"MB", {}, 1},
                  {"M multiply-adds", {}, 1}}};
    if (with_scope) result.columns.push_back({"first in"});
    for (const auto& [name, cost] : sorted) {
      result.rows.push_back({name, cost.calls, cost.seconds * 1e3, cost.floor * 1e3, (cost.seconds - cost.floor) * 1e3,
                             cost.bytes / 1e6, cost.multiply_adds / 1e6});
      if (with_scope) result.rows.back().emplace_back(cost.first_scope);
    }
    return to_text(result) + '\n';
  };
  const auto kernel = [](const Step& step) {
    return fmt::format("{} {} > {}", step.primitive->name(), shapes_of(step.input_specs), shapes_of(step.output_specs));
  };
  return fmt::format("Floors are at {:.0f} G multiply-adds and {:.0f} GB a second.\n\n",
                     limits.multiply_adds_per_second / 1e9, limits.bytes_per_second / 1e9) +
         table("kernel", true, kernel) + table("kind", false, [](const Step& step) { return step.primitive->name(); }) +
         table("module", false, [&](const Step& step) { return module_of(step, depth); });
}

}  // namespace fovea
