#include "fovea/metrics/report/table.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fovea/base/error.h"
#include "fovea/base/text.h"
#include "fovea/metrics/report/escape.h"

namespace fovea {
namespace {

using Line = std::vector<std::string>;

struct Style {
  std::string (*escape)(std::string_view);
  const char* plus_minus = " ± ";
  const char* before_best = "";
  const char* after_best = "";
};

void check_shape(const Table& table) {
  for (const std::vector<Cell>& row : table.rows) {
    if (row.size() != table.columns.size())
      fail("a table of {} columns has a row of {}", table.columns.size(), row.size());
  }
}

bool any_cell(const Table& table, size_t column, std::optional<double> Cell::*part) {
  return std::any_of(table.rows.begin(), table.rows.end(),
                     [&](const auto& row) { return (row[column].*part).has_value(); });
}

bool is_numeric(const Table& table, size_t column) { return any_cell(table, column, &Cell::value); }

bool same_group(const Table& table, size_t a, size_t b) {
  return !table.group_column ||
         table.rows[a].at(*table.group_column).text == table.rows[b].at(*table.group_column).text;
}

std::string fixed(double value, int decimals) { return fmt::format("{:.{}f}", value, decimals); }

// Figures that print the same are equally good. One with no rival is not marked.
bool is_best(const Table& table, size_t row, size_t column) {
  const Column& heading = table.columns[column];
  const double own = *table.rows[row][column].value;
  if (heading.better == Better::kNeither || std::isnan(own)) return false;
  bool rivals = false;
  for (size_t other = 0; other < table.rows.size(); ++other) {
    const std::optional<double>& value = table.rows[other][column].value;
    if (other == row || !value || !same_group(table, row, other)) continue;
    const bool better = heading.better == Better::kHigher ? *value > own : *value < own;
    if (better && fixed(*value, heading.decimals) != fixed(own, heading.decimals)) return false;
    rivals = true;
  }
  return rivals;
}

// The titles, then the rows.
std::vector<Line> render(const Table& table, const Style& style) {
  check_shape(table);
  std::vector<Line> lines(1);
  for (const Column& column : table.columns) lines[0].push_back(style.escape(column.title));
  for (size_t r = 0; r < table.rows.size(); ++r) {
    Line& line = lines.emplace_back();
    for (size_t c = 0; c < table.columns.size(); ++c) {
      const Cell& cell = table.rows[r][c];
      const int decimals = table.columns[c].decimals;
      std::string text = cell.value ? fixed(*cell.value, decimals) : style.escape(cell.text);
      if (cell.value && is_best(table, r, c)) text = fmt::format("{}{}{}", style.before_best, text, style.after_best);
      if (cell.spread) text += style.plus_minus + fixed(*cell.spread, decimals);
      line.push_back(std::move(text));
    }
  }
  return lines;
}

std::string join(const Line& line, std::string_view separator) {
  std::string text;
  for (size_t i = 0; i < line.size(); ++i) text.append(i > 0 ? separator : "").append(line[i]);
  return text;
}

void add_arrows(const Table& table, Line& titles, const char* up, const char* down) {
  for (size_t c = 0; c < titles.size(); ++c) {
    const Better better = table.columns[c].better;
    if (better != Better::kNeither) titles[c] += better == Better::kHigher ? up : down;
  }
}

Line by_alignment(const Table& table, const char* text, const char* number) {
  Line line;
  for (size_t c = 0; c < table.columns.size(); ++c) line.emplace_back(is_numeric(table, c) ? number : text);
  return line;
}

}  // namespace

Cell mean_and_spread(std::span<const double> samples) {
  if (samples.empty()) return {};
  const double mean = std::accumulate(samples.begin(), samples.end(), 0.0) / samples.size();
  if (samples.size() == 1) return mean;
  double squares = 0;
  for (const double sample : samples) squares += (sample - mean) * (sample - mean);
  return {mean, std::sqrt(squares / (samples.size() - 1))};
}

std::string to_text(const Table& table) {
  std::vector<Line> lines = render(table, {printable});
  for (size_t c = 0; c < table.columns.size(); ++c) {
    size_t width = 0;
    for (const Line& line : lines) width = std::max(width, display_width(line[c]));
    const bool right = is_numeric(table, c);
    for (Line& line : lines) line[c].insert(right ? 0 : line[c].size(), width - display_width(line[c]), ' ');
  }
  std::string text;
  for (const Line& line : lines) {
    text += join(line, "  ");
    text.erase(text.find_last_not_of(' ') + 1).push_back('\n');
  }
  return text;
}

std::string to_csv(const Table& table) {
  check_shape(table);
  const auto number = [](const std::optional<double>& value) { return value ? fmt::format("{}", *value) : ""; };
  std::vector<Line> lines(table.rows.size() + 1);
  for (size_t c = 0; c < table.columns.size(); ++c) {
    const bool spreads = any_cell(table, c, &Cell::spread);
    lines[0].push_back(escape_csv(table.columns[c].title));
    if (spreads) lines[0].push_back(escape_csv(table.columns[c].title + "_spread"));
    for (size_t r = 0; r < table.rows.size(); ++r) {
      const Cell& cell = table.rows[r][c];
      lines[r + 1].push_back(cell.value ? number(cell.value) : escape_csv(cell.text));
      if (spreads) lines[r + 1].push_back(number(cell.spread));
    }
  }
  std::string text;
  for (const Line& line : lines) text += join(line, ",") + '\n';
  return text;
}

std::string to_markdown(const Table& table) {
  std::vector<Line> lines = render(table, {.escape = escape_markdown, .before_best = "**", .after_best = "**"});
  add_arrows(table, lines[0], " ↑", " ↓");
  lines.insert(lines.begin() + 1, by_alignment(table, "---", "---:"));
  std::string text;
  for (const Line& line : lines) text += fmt::format("| {} |\n", join(line, " | "));
  return text;
}

std::string to_latex(const Table& table) {
  std::vector<Line> lines = render(table, {escape_latex, R"( $\pm$ )", R"(\textbf{)", "}"});
  for (size_t c = 0; c < table.columns.size(); ++c) {
    if (!table.columns[c].latex.empty()) lines[0][c] = table.columns[c].latex;
  }
  add_arrows(table, lines[0], R"(\,$\uparrow$)", R"(\,$\downarrow$)");
  std::string text = fmt::format("% Needs \\usepackage{{booktabs}}.\n\\begin{{tabular}}{{{}}}\n\\toprule\n",
                                 join(by_alignment(table, "l", "r"), ""));
  for (size_t i = 0; i < lines.size(); ++i) {
    if (i == 1 || (i > 1 && !same_group(table, i - 2, i - 1))) text += "\\midrule\n";
    text += join(lines[i], " & ") + " \\\\\n";
  }
  return text + "\\bottomrule\n\\end{tabular}\n";
}

std::string to_html(const Table& table) {
  std::vector<Line> lines = render(table, {.escape = escape_xml, .before_best = "<b>", .after_best = "</b>"});
  add_arrows(table, lines[0], " ↑", " ↓");
  const Line classes = by_alignment(table, "", R"( class="number")");
  std::string html = "<table>\n";
  for (size_t i = 0; i < lines.size(); ++i) {
    html += "<tr>";
    for (size_t c = 0; c < lines[i].size(); ++c) {
      html += fmt::format("<{0}{1}>{2}</{0}>", i == 0 ? "th" : "td", classes[c], lines[i][c]);
    }
    html += "</tr>\n";
  }
  return html + "</table>\n";
}

}  // namespace fovea
