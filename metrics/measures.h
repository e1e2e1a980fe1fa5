#pragma once

#include <string>

#include "fovea/data/image/image.h"

namespace fovea {

// docs/evaluation.md defines each of these.
struct Scores {
  double mae = 0;
  double sm = 0;
  double max_f = 0;
  double mean_f = 0;
  double adaptive_f = 0;
  double max_f_of_means = 0;
  double weighted_f = 0;
  double max_e = 0;
  double mean_e = 0;
  double adaptive_e = 0;
  double auc = 0;
};

struct Measure {
  std::string_view key;      // In JSON, CSV, flags, checkpoints and the terminal. It never changes.
  std::string_view heading;  // In Markdown and HTML.
  std::string_view latex;    // In a paper.
  double Scores::*value;
  bool higher_is_better = true;
};

// Every table, file and flag takes its measures from here.
inline constexpr std::array<Measure, 11> kMeasures = {{
    {"mae", "MAE", "MAE", &Scores::mae, false},
    {"sm", "S", R"($S_\alpha$)", &Scores::sm},
    {"max_f", "max F", R"($F_\beta^{\max}$)", &Scores::max_f},
    {"mean_f", "mean F", R"($F_\beta^{\mathrm{mean}}$)", &Scores::mean_f},
    {"adaptive_f", "adaptive F", R"($F_\beta^{\mathrm{adp}}$)", &Scores::adaptive_f},
    {"max_f_of_means", "max F of means", R"($\bar F_\beta^{\max}$)", &Scores::max_f_of_means},
    {"weighted_f", "weighted F", R"($F_\beta^{w}$)", &Scores::weighted_f},
    {"max_e", "max E", R"($E_\xi^{\max}$)", &Scores::max_e},
    {"mean_e", "mean E", R"($E_\xi^{\mathrm{mean}}$)", &Scores::mean_e},
    {"adaptive_e", "adaptive E", R"($E_\xi^{\mathrm{adp}}$)", &Scores::adaptive_e},
    {"auc", "AUC", "AUC", &Scores::auc},
}};

// The measure with this key, in which dashes may stand for underscores. Throws a UsageError that lists the keys.
const Measure& find_measure(std::string key);

// Entry t is for the prediction floor(255 p) >= t.
constexpr int kThresholds = 256;
using Curve = std::array<double, kThresholds>;

struct Curves {
  Curve precision{};
  Curve recall{};  // Also the true positive rate.
  Curve false_positive_rate{};
  Curve f{};
  Curve e{};
};

struct Measurement {
  Scores scores;
  Curves curves;
};

// Scores one grey map against one grey mask of the same size.
Measurement measure(const Image& map, const Image& mask);

// Fills in the scores that are read off the curves: the maxima, the means and the area.
void summarise_curves(Measurement& measurement);

// One part of `measure`: Margolin, Zelnik-Manor and Tal, "How to Evaluate Foreground Maps?", 2014. A level v of the map
// stands for (v - low) / (high - low). `truth` is 1 at `foreground` pixels, at least one, and 0 elsewhere.
double weighted_f_measure(const Image& map, int low, int high, const Image& truth, int64_t foreground);

}  // namespace fovea
