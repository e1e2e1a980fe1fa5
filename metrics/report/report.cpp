#include "fovea/metrics/report/report.h"

#include <numeric>

#include "fovea/base/text.h"
#include "fovea/metrics/report/page.h"

namespace fovea {
namespace {

constexpr size_t kWorstCases = 6, kOtherCases = 5;

bool same_data_set(const Evaluation& a, const Evaluation& b) {
  const auto same_mask = [](const ImageScores& x, const ImageScores& y) { return x.pair.mask == y.pair.mask; };
  return a.dataset == b.dataset && std::ranges::equal(a.images, b.images, same_mask);
}

// From the worst to the best, by the methods' mean S-measure.
std::vector<size_t> rank_images(const Comparison& methods) {
  std::vector<double> totals(methods[0]->images.size());
  for (const Evaluation* method : methods) {
    for (size_t i = 0; i < totals.size(); ++i) totals[i] += method->images[i].scores.sm;
  }
  std::vector<size_t> order(totals.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return totals[i]; });
  return order;
}

void add_cases(Page& page, const Comparison& methods, std::span<const size_t> cases) {
  const Evaluation& first = *methods[0];
  const bool photos = std::ranges::any_of(cases, [&](size_t i) { return !first.images[i].pair.image.empty(); });
  std::vector<std::string> titles = {"Mask"};
  if (photos) titles.insert(titles.begin(), "Photo");
  for (const Evaluation* method : methods) titles.push_back(method->method);

  std::vector<PictureRow> rows;
  for (const size_t i : cases) {
    const Pair& pair = first.images[i].pair;
    PictureRow& row = rows.emplace_back(PictureRow{pair.name});
    const auto add = [&](const Image& picture, std::string caption) {
      row.pictures.push_back(thumbnail(picture, kPictureSide));
      row.captions.push_back(std::move(caption));
    };
    try {
      if (photos) add(pair.image.empty() ? Image() : read_photo(pair.image).rgb, "");
    } catch (const Error& error) {
      add({}, error.what());  // Scoring maps needs no photo, so a bad one does not cost the results.
    }
    add(read_mask(pair), "");
    for (const Evaluation* method : methods) {
      const Scores& scores = method->images[i].scores;
      add(method->map_of ? method->map_of(pair) : Image(), fmt::format("sm {:.3f}, mae {:.3f}", scores.sm, scores.mae));
    }
  }
  page.pictures(titles, rows);
}

void add_data_set(Page& page, const Comparison& methods) {
  const std::string& name = methods[0]->dataset;
  page.heading(fmt::format("{}: curves", name));
  page.plots(comparison_plots(methods));

  const std::vector<size_t> order = rank_images(methods);
  const size_t worst = std::min(kWorstCases, order.size()), rest = order.size() - worst;
  page.heading(fmt::format("{}: the worst cases", name));
  page.paragraph(methods.size() > 1 ? "By the methods' mean S-measure." : "By S-measure.");
  add_cases(page, methods, std::span(order).first(worst));
  if (rest == 0) return;

  std::vector<size_t> spread(std::min(kOtherCases, rest));
  for (size_t i = 0; i < spread.size(); ++i) spread[i] = order[worst + (i + 1) * rest / spread.size() - 1];
  page.heading(fmt::format("{}: from poor to best", name));
  page.paragraph(fmt::format("Evenly spaced through the other {}.", counted(rest, "image")));
  add_cases(page, methods, spread);
}

}  // namespace

std::vector<Comparison> by_data_set(std::span<const Evaluation> evaluations) {
  std::vector<Comparison> groups;
  for (const Evaluation& evaluation : evaluations) {
    const auto group =
        std::ranges::find_if(groups, [&](auto& methods) { return same_data_set(*methods[0], evaluation); });
    (group == groups.end() ? groups.emplace_back() : *group).push_back(&evaluation);
  }
  return groups;
}

std::vector<Plot> comparison_plots(const Comparison& methods) {
  const std::string& name = methods.at(0)->dataset;
  const Axis threshold{"Threshold", 0, kThresholds - 1};
  Plot pr{name, {"Recall", 0, 1}, {"Precision", {}, 1}}, f{name, threshold, {"F-measure"}};
  Plot e{name, threshold, {"E-measure"}}, roc{name, {"False positive rate", 0, 1}, {"True positive rate", 0, 1}};
  Plot scatter{name, {"MAE (lower is better)"}, {"S-measure (higher is better)"}};
  std::vector<double> thresholds(kThresholds);
  std::iota(thresholds.begin(), thresholds.end(), 0);
  const auto values = [](const Curve& curve) { return std::vector<double>(curve.begin(), curve.end()); };
  for (const Evaluation* method : methods) {
    const Curves& curves = method->curves;
    pr.series.push_back({method->method, values(curves.recall), values(curves.precision)});
    f.series.push_back({method->method, thresholds, values(curves.f)});
    e.series.push_back({method->method, thresholds, values(curves.e)});
    roc.series.push_back({method->method, values(curves.false_positive_rate), values(curves.recall)});
    roc.series.back().x.push_back(0);
    roc.series.back().y.push_back(0);
    scatter.series.push_back(
        {.name = method->method, .x = {method->scores.mae}, .y = {method->scores.sm}, .line = false});
  }
  return {pr, f, e, roc, scatter};
}

std::vector<std::string> distinct_notes(std::span<const Evaluation> evaluations) {
  std::vector<std::string> notes;
  for (const Evaluation& evaluation : evaluations) {
    for (const std::string& note : evaluation.notes) index_or_append(notes, note);
  }
  return notes;
}

std::string evaluation_report(const Table& table, std::span<const Evaluation> evaluations) {
  Page page(kEvaluationTitle);
  page.table(table);
  for (const std::string& note : distinct_notes(evaluations)) page.paragraph(note);
  for (const Comparison& methods : by_data_set(evaluations)) add_data_set(page, methods);
  return page.html();
}

}  // namespace fovea
