#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace fovea {

enum class Better { kNeither, kHigher, kLower };

struct Column {
  std::string title;
  Better better = Better::kNeither;  // Decides which figures are marked as the best and the second best.
  int decimals = 4;
  std::string latex;    // The title as LaTeX source, written as it is; empty for the escaped `heading`.
  std::string heading;  // The title in Markdown and HTML; empty for `title`.
  std::string group;    // A title over this column and those of its neighbours that have the same.
};

// Text, a number, or a mean with its spread. Text may be anything: each format escapes it.
struct Cell {
  Cell() = default;
  Cell(std::string text) : text(std::move(text)) {}
  Cell(const char* text) : text(text) {}
  Cell(double value, std::optional<double> spread = {}) : value(value), spread(spread) {}

  std::string text;
  std::optional<double> value;
  std::optional<double> spread;
  bool ranked = true;  // Off for a figure that is only quoted, which is never marked and outranks none.
};

// The mean of the samples and, if there are several, their sample standard deviation.
Cell mean_and_spread(std::span<const double> samples);

struct Table {
  std::vector<Column> columns;
  std::vector<std::vector<Cell>> rows;
  // Rows compete for the best figure only with those that have the same text in this column.
  std::optional<size_t> group_column;
};

std::string to_text(const Table& table);  // Aligned, for a terminal.
std::string to_csv(const Table& table);   // Full precision; a spread gets a column of its own.
std::string to_markdown(const Table& table);

// Reads back what `to_csv` wrote: for each row, its fields by their columns' titles. Incomplete rows are left out.
std::vector<std::map<std::string, std::string>> read_csv(const std::string& text);

// These two break a wide table between its groups of columns, and repeat the leading columns in each part.
std::string to_latex(const Table& table);  // Needs the booktabs package, and with graphicx shrinks to fit the page.
std::string to_html(const Table& table);

}  // namespace fovea
