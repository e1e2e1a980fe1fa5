#include "fovea/metrics/report/plot.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "fovea/base/error.h"
#include "fovea/base/text.h"
#include "fovea/metrics/report/escape.h"

namespace fovea {
namespace {

constexpr double kWidth = 440, kLeft = 66, kRight = 420, kTop = 32, kBottom = 292, kLegendTop = 350, kLegendRow = 18;

// Okabe and Ito's colours, which colour-blind readers can tell apart. Dashes and shapes do the same in grey print.
constexpr std::array kColours = {"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"};
constexpr std::array kDashes = {"none", "7 2.5", "2 2", "8 2 2 2"};
constexpr std::array kShapes = {"m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0z", "m-3.6-3.6h7.2v7.2h-7.2z", "m0-5l4.6 8.4h-9.2z",
                                "m0-5l5 5l-5 5l-5-5z"};

struct Point {
  double x, y;
};

// Maps an axis's values to positions on the page.
class Scale {
 public:
  Scale(const Axis& axis, const Plot& plot, std::vector<double> Series::*values, double from, double to)
      : from_(from), to_(to) {
    for (const Series& series : plot.series) {
      for (const double value : series.*values) {
        if (!std::isfinite(value)) continue;
        low_ = std::min(low_, value);
        high_ = std::max(high_, value);
        whole_ = whole_ && value == std::floor(value);
      }
    }
    if (low_ > high_) low_ = 0, high_ = 1;
    const double span = high_ - low_, size = std::max(std::abs(low_), std::abs(high_));
    const double margin = span > 1e-6 * size ? 0.04 * span : (size > 0 ? 0.05 * size : 1);
    low_ = axis.min.value_or(low_ - margin);
    high_ = axis.max.value_or(high_ + margin);
    if (high_ <= low_) high_ = low_ + 1;
  }

  double operator()(double value) const { return from_ + (value - low_) / (high_ - low_) * (to_ - from_); }

  // Up to seven multiples of 1, 2 or 5 times a power of ten.
  std::vector<double> ticks() const {
    const double span = high_ - low_;
    if (!std::isfinite(span)) return {};
    const double least = std::max(span / 6.5, whole_ && span > 1.5 ? 1.0 : 0.0);
    const double power = std::pow(10, std::floor(std::log10(least))), digit = least / power;
    const double step = power * (digit <= 1 ? 1 : digit <= 2 ? 2 : digit <= 5 ? 5 : 10);
    const double first = std::ceil(low_ / step - 1e-9);
    std::vector<double> values;
    for (int i = 0; i < 8 && first + i <= high_ / step + 1e-9; ++i) values.push_back((first + i) * step);
    return values;
  }

 private:
  double from_, to_;
  double low_ = std::numeric_limits<double>::infinity(), high_ = -low_;
  bool whole_ = true;  // Steps and epochs get no ticks between them.
};

std::string text_at(double x, double y, const char* attributes, std::string_view text) {
  return fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" {}>{}</text>\n", x, y, attributes, escape_xml(text));
}

// With as many decimals as its neighbours need, so that 1.0 follows 0.8.
std::string tick_label(double value, const std::vector<double>& ticks) {
  const double step = ticks.size() > 1 ? ticks[1] - ticks[0] : 0;
  if (step < 1e-4 || step > 1e6) return fmt::format("{:.6g}", value);
  return fmt::format("{:.{}f}", value, std::max(0, static_cast<int>(std::ceil(-std::log10(step) - 1e-6))));
}

std::string draw_axes(const Plot& plot, const Scale& x, const Scale& y) {
  std::string grid, labels;
  const std::vector<double> x_ticks = x.ticks(), y_ticks = y.ticks();
  for (const double tick : x_ticks) {
    grid += fmt::format("M{:.1f} {}V{}", x(tick), kTop, kBottom);
    labels += text_at(x(tick), kBottom + 16, R"(text-anchor="middle")", tick_label(tick, x_ticks));
  }
  for (const double tick : y_ticks) {
    grid += fmt::format("M{} {:.1f}H{}", kLeft, y(tick), kRight);
    labels += text_at(kLeft - 6, y(tick) + 4, R"(text-anchor="end")", tick_label(tick, y_ticks));
  }
  constexpr double kMiddle = (kLeft + kRight) / 2;
  labels += text_at(kMiddle, kTop - 12, R"(text-anchor="middle" font-size="14" font-weight="bold")", plot.title);
  labels += text_at(kMiddle, kBottom + 36, R"(text-anchor="middle" font-size="13")", plot.x.label);
  labels += text_at(-(kTop + kBottom) / 2, 16, R"svg(text-anchor="middle" font-size="13" transform="rotate(-90)")svg",
                    plot.y.label);
  return fmt::format(
      R"(<path d="{}" stroke="#e2e2e2" fill="none"/><path d="M{} {}H{}V{}H{}z" stroke="#333" fill="none"/>)"
      "\n{}",
      grid, kLeft, kTop, kRight, kBottom, kLeft, labels);
}

// Of each run of points within half a pixel of width, keeps the first, the highest, the lowest and the last.
std::vector<Point> thin(const std::vector<Point>& points) {
  std::vector<Point> kept;
  for (auto run = points.begin(); run != points.end();) {
    const auto end = std::find_if(run + 1, points.end(), [&](const Point& point) {
      return !(std::abs(point.x - run->x) < 0.5) || std::isnan(point.y);
    });
    const auto [top, bottom] = std::minmax_element(run, end, [](const Point& a, const Point& b) { return a.y < b.y; });
    std::array picks = {run, std::min(top, bottom), std::max(top, bottom), end - 1};
    std::for_each(picks.begin(), std::unique(picks.begin(), picks.end()), [&](auto pick) { kept.push_back(*pick); });
    run = end;
  }
  return kept;
}

std::string stroke(const std::string& path, size_t index, bool dashed) {
  return fmt::format(R"(<path d="{}" fill="none" stroke="{}" stroke-width="1.7" stroke-linejoin="round" )"
                     "stroke-dasharray=\"{}\"/>\n",
                     path, kColours[index % kColours.size()], kDashes[dashed ? index % kDashes.size() : 0]);
}

std::string marker(const Point& at, size_t index) {
  return fmt::format("<path d=\"M{:.2f} {:.2f}{}\" fill=\"{}\"/>\n", at.x, at.y, kShapes[index % kShapes.size()],
                     kColours[index % kColours.size()]);
}

// Dashes would only blur a long, noisy series.
bool takes_dashes(const Series& series) { return series.x.size() <= 300; }
bool has_markers(const Series& series) { return series.markers || series.x.size() == 1; }

std::string draw_series(const Series& series, size_t index, const Scale& x, const Scale& y) {
  constexpr double kGap = std::numeric_limits<double>::quiet_NaN();
  std::vector<Point> points;
  for (size_t i = 0; i < series.x.size(); ++i) {
    const Point point{x(series.x[i]), y(series.y[i])};
    points.push_back(std::isfinite(point.x + point.y) ? point : Point{kGap, kGap});
  }
  std::string path, markers;
  bool joined = false;
  for (const Point& point : series.line ? thin(points) : points) {
    if (!std::isnan(point.x)) {
      path += fmt::format("{}{:.2f} {:.2f}", joined ? 'L' : 'M', point.x, point.y);
      if (has_markers(series)) markers += marker(point, index);
    }
    joined = !std::isnan(point.x);
  }
  return (series.line ? stroke(path, index, takes_dashes(series)) : "") + markers;
}

// Below the axes, where it can hide no curve. Moves `baseline` to its last row.
std::string draw_legend(const Plot& plot, double& baseline) {
  constexpr double kSample = 28, kLetter = 6.8, kStart = 20;
  std::string svg;
  double x = kWidth;
  for (size_t i = 0; i < plot.series.size(); ++i) {
    const Series& series = plot.series[i];
    if (series.name.empty()) continue;
    const double length = kLetter * display_width(printable(series.name)), room = kWidth - kStart - kSample - 4;
    if (x + kSample + length > kWidth) {
      x = kLeft + kSample + length < kWidth ? kLeft : kStart;
      baseline += kLegendRow;
    }
    if (series.line) svg += stroke(fmt::format("M{:.1f} {}h22", x, baseline - 4), i, takes_dashes(series));
    if (has_markers(series)) svg += marker({x + 11, baseline - 4}, i);
    const std::string size = fmt::format("font-size=\"{:.1f}\"", 12 * std::min(1.0, room / length));
    svg += text_at(x + kSample, baseline, size.c_str(), series.name);
    x += kSample + length + 14;
  }
  return svg;
}

}  // namespace

std::string to_svg(const Plot& plot) {
  const Scale x(plot.x, plot, &Series::x, kLeft, kRight), y(plot.y, plot, &Series::y, kBottom, kTop);
  std::string curves;
  for (size_t i = 0; i < plot.series.size(); ++i) {
    const Series& series = plot.series[i];
    if (series.x.size() != series.y.size()) {
      fail("the series '{}' has {} x values and {} y values", series.name, series.x.size(), series.y.size());
    }
    curves += draw_series(series, i, x, y);
  }
  double baseline = kLegendTop - kLegendRow;
  const std::string legend = draw_legend(plot, baseline);
  // An inner <svg> clips the curves. A clip path would need an id, which several plots in one page would share.
  constexpr double kSpill = 4;
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" role="img" )"
      R"(font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#111"><title>{2}</title>)"
      "\n<rect width=\"{0}\" height=\"{1}\" fill=\"#fff\"/>\n{3}"
      R"(<svg x="{4}" y="{5}" width="{6}" height="{7}" viewBox="{4} {5} {6} {7}">)"
      "\n{8}</svg>\n{9}</svg>\n",
      kWidth, baseline + 10, escape_xml(plot.title), draw_axes(plot, x, y), kLeft - kSpill, kTop - kSpill,
      kRight - kLeft + 2 * kSpill, kBottom - kTop + 2 * kSpill, curves, legend);
}

}  // namespace fovea
