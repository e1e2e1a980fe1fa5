#pragma once

#include "fovea/metrics/evaluation.h"
#include "fovea/metrics/report/plot.h"
#include "fovea/metrics/report/table.h"

namespace fovea {

// The methods that were scored on one data set.
using Comparison = std::vector<const Evaluation*>;

// In the order in which the data sets first appear.
std::vector<Comparison> by_data_set(std::span<const Evaluation> evaluations);

// Precision against recall, F and E against the threshold, ROC, and Sm against MAE. Their files have these names.
inline constexpr std::array kPlotNames = {"pr", "f", "e", "roc", "sm-mae"};
std::vector<Plot> comparison_plots(const Comparison& methods);

// Each note once, although those about a data set come with every method.
std::vector<std::string> distinct_notes(std::span<const Evaluation> evaluations);

constexpr const char* kEvaluationTitle = "Evaluation";

// A self-contained page: the table, and for each data set its plots and its worst, typical and best cases.
std::string evaluation_report(const Table& table, std::span<const Evaluation> evaluations);

}  // namespace fovea
