#include "fovea/metrics/report/table.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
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
  std::array<const char*, 2> marks = {"{}", "{}"};  // Formats for the best figure and the second best.
  std::array<const char*, 2> arrows = {" ↑", " ↓"};
  const char* plus_minus = " ± ";
};

void check_shape(const Table& table) {
  for (const std::vector<Cell>& row : table.rows) {
    if (row.size() != table.columns.size())
      fail("a table of {} columns has a row of {}", table.columns.size(), row.size());
  }
}

bool any_cell(const Table& table, size_t column, std::optional<double> Cell::*part) {
  return std::ranges::any_of(table.rows, [&](const auto& row) { return (row[column].*part).has_value(); });
}

bool is_numeric(const Table& table, size_t column) { return any_cell(table, column, &Cell::value); }

std::string group_of_row(const Table& table, size_t row) {
  return table.group_column ? table.rows[row].at(*table.group_column).text : "";
}

// Marks a column's best figure and its second best in each group of rows. Figures that print the same are equally
// good, and one with no rival is not marked.
void mark_best(const Table& table, size_t column, const Style& style, std::span<Line> rows) {
  const double sign = table.columns[column].better == Better::kHigher ? -1 : 1;
  std::map<std::string, std::multimap<double, std::string*>> groups;  // The printed figures, from the best down.
  for (size_t r = 0; r < rows.size(); ++r) {
    const Cell& cell = table.rows[r][column];
    if (!cell.value || !cell.ranked || std::isnan(*cell.value)) continue;
    groups[group_of_row(table, r)].emplace(sign * *cell.value, &rows[r][column]);
  }
  for (const auto& [group, figures] : groups) {
    Line ranks;
    for (const auto& [value, text] : figures) {
      if (ranks.empty() || ranks.back() != *text) ranks.push_back(*text);
      if (figures.size() > 1 && ranks.size() <= 2)
        *text = fmt::format(fmt::runtime(style.marks[ranks.size() - 1]), *text);
    }
  }
}

// The titles, then the rows.
std::vector<Line> render(const Table& table, const Style& style) {
  check_shape(table);
  std::vector<Line> lines(table.rows.size() + 1, Line(table.columns.size()));
  const std::span<Line> rows = std::span(lines).subspan(1);
  for (size_t c = 0; c < table.columns.size(); ++c) {
    const Column& column = table.columns[c];
    const bool has_latex = style.escape == escape_latex && !column.latex.empty();
    lines[0][c] = has_latex ? column.latex : style.escape(column.heading.empty() ? column.title : column.heading);
    const auto fixed = [&](double value) { return fmt::format("{:.{}f}", value, column.decimals); };
    for (size_t r = 0; r < rows.size(); ++r) {
      const Cell& cell = table.rows[r][c];
      rows[r][c] = cell.value ? fixed(*cell.value) : style.escape(cell.text);
    }
    if (column.better != Better::kNeither) {
      lines[0][c] += style.arrows[column.better == Better::kLower];
      mark_best(table, c, style, rows);
    }
    for (size_t r = 0; r < rows.size(); ++r) {
      if (const auto& spread = table.rows[r][c].spread) rows[r][c] += style.plus_minus + fixed(*spread);
    }
  }
  return lines;
}

// How many columns from `first` on are in its group.
size_t group_size(const Table& table, size_t first) {
  size_t end = first;
  while (end < table.columns.size() && table.columns[end].group == table.columns[first].group) ++end;
  return end - first;
}

// Parts a table between its groups into tables that fit a page, of about equal widths.
std::vector<Table> split_wide(const Table& table) {
  constexpr size_t kMostFigures = 15;  // In a row; a spread counts as one.
  check_shape(table);
  const auto figures = [&](size_t first, size_t end) {
    size_t count = 0;
    for (size_t c = first; c < end; ++c) count += any_cell(table, c, &Cell::spread) ? 2 : 1;
    return count;
  };
  const size_t columns = table.columns.size();
  const size_t lead = columns > 0 && table.columns[0].group.empty() ? group_size(table, 0) : 0;
  const size_t count = std::max<size_t>(1, (figures(lead, columns) + kMostFigures - 1) / kMostFigures);
  std::vector<Table> parts;
  for (size_t first = lead, end = lead; parts.empty() || first < columns; first = end) {
    do {
      end += group_size(table, end);
    } while (end < columns && count * figures(first, end) < figures(lead, columns) &&
             figures(first, end + group_size(table, end)) <= kMostFigures);
    const auto keep_own_columns = [&](auto& line) {
      line.resize(end);
      line.erase(line.begin() + static_cast<ptrdiff_t>(lead), line.begin() + static_cast<ptrdiff_t>(first));
    };
    Table& part = parts.emplace_back(table);
    keep_own_columns(part.columns);
    std::ranges::for_each(part.rows, keep_own_columns);
  }
  return parts;
}

bool has_groups(const Table& table) { return !table.columns.empty() && !table.columns.back().group.empty(); }

Line by_alignment(const Table& table, const char* text, const char* number) {
  Line line;
  for (size_t c = 0; c < table.columns.size(); ++c) line.emplace_back(is_numeric(table, c) ? number : text);
  return line;
}

// The fields of each line.
std::vector<Line> split_csv(std::string_view text) {
  std::vector<Line> lines{Line(1)};
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (quoted && text.substr(i, 2) == "\"\"") {
      lines.back().back() += text[++i];
    } else if (text[i] == '"') {
      quoted = !quoted;
    } else if (!quoted && text[i] == ',') {
      lines.back().emplace_back();
    } else if (text[i] == '\n' || text[i] == '\r') {
      lines.emplace_back(1);
    } else {
      lines.back().back() += text[i];
    }
  }
  std::erase(lines, Line(1));
  return lines;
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
    lines[0][c] = printable(table.columns[c].title);
    size_t width = 0;
    for (const Line& line : lines) width = std::max(width, display_width(line[c]));
    const bool right = is_numeric(table, c);
    for (Line& line : lines) line[c].insert(right ? 0 : line[c].size(), width - display_width(line[c]), ' ');
  }
  std::string text;
  for (const Line& line : lines) {
    text += fmt::format("{}", fmt::join(line, "  "));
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
  for (const Line& line : lines) text += fmt::format("{}\n", fmt::join(line, ","));
  return text;
}

std::vector<std::map<std::string, std::string>> read_csv(const std::string& text) {
  const std::vector<Line> lines = split_csv(text.substr(text.starts_with("\uFEFF") ? 3 : 0));
  std::vector<std::map<std::string, std::string>> rows;
  for (size_t r = 1; r < lines.size(); ++r) {
    if (lines[r].size() != lines[0].size()) continue;
    rows.emplace_back();
    for (size_t c = 0; c < lines[0].size(); ++c) {
      const std::string& field = lines[r][c];
      const bool guarded = field.starts_with('\'') && is_formula(field.substr(1));
      rows.back()[lines[0][c]] = field.substr(guarded ? 1 : 0);
    }
  }
  return rows;
}

std::string to_markdown(const Table& table) {
  std::vector<Line> lines = render(table, {escape_markdown, {"**{}**", "*{}*"}});
  for (size_t c = 0; c < table.columns.size(); ++c) {  // Markdown has no cells that span columns.
    if (!table.columns[c].group.empty()) lines[0][c].insert(0, escape_markdown(table.columns[c].group) + "<br>");
  }
  lines.insert(lines.begin() + 1, by_alignment(table, "---", "---:"));
  std::string text;
  for (const Line& line : lines) text += fmt::format("| {} |\n", fmt::join(line, " | "));
  return text;
}

std::string to_latex(const Table& table) {
  const Style style{escape_latex,
                    {R"(\textbf{{{}}})", R"(\underline{{{}}})"},
                    {R"(\,$\uparrow$)", R"(\,$\downarrow$)"},
                    R"(\,$\pm$\,)"};
  std::string body;
  Line alignment;  // Of the widest part.
  for (const Table& part : split_wide(table)) {
    if (part.columns.size() > alignment.size()) alignment = by_alignment(part, "l", "c");
    body += body.empty() ? "\\toprule\n" : "\\midrule[\\heavyrulewidth]\n";
    Line groups;
    std::string rules;
    for (size_t c = 0; has_groups(part) && c < part.columns.size(); c += group_size(part, c)) {
      groups.push_back(
          fmt::format(R"(\multicolumn{{{}}}{{c}}{{{}}})", group_size(part, c), escape_latex(part.columns[c].group)));
      if (!part.columns[c].group.empty())
        rules += fmt::format(R"(\cmidrule(lr){{{}-{}}})", c + 1, c + group_size(part, c));
    }
    if (has_groups(part)) body += fmt::format("{} \\\\\n{}\n", fmt::join(groups, " & "), rules);
    const std::vector<Line> lines = render(part, style);
    for (size_t i = 0; i < lines.size(); ++i) {
      if (i == 1 || (i > 1 && group_of_row(part, i - 2) != group_of_row(part, i - 1))) body += "\\midrule\n";
      body += fmt::format("{} \\\\\n", fmt::join(lines[i], " & "));
    }
  }
  return fmt::format(R"(% Needs \usepackage{{booktabs}}. With \usepackage{{graphicx}} it shrinks to fit the page.
% The best figures are bold, and the second best underlined.
{{\footnotesize\setlength{{\tabcolsep}}{{2.5pt}}%
\expandafter\def\csname UTFviii@undefined@err\endcsname#1{{?}}% For letters that pdfLaTeX lacks.
\sbox0{{%
\begin{{tabular}}{{{}}}
{}\bottomrule
\end{{tabular}}}}%
\ifdefined\resizebox
  \ifdim\wd0>\linewidth \sbox0{{\resizebox{{\linewidth}}{{!}}{{\usebox0}}}}\fi
  \ifdim\dimexpr\ht0+\dp0>0.9\textheight \sbox0{{\resizebox*{{!}}{{0.9\textheight}}{{\usebox0}}}}\fi
\fi
\noindent\usebox0}}%
)",
                     fmt::join(alignment, ""), body);
}

std::string to_html(const Table& table) {
  std::string html;
  for (const Table& part : split_wide(table)) {
    html += "<table>\n";
    if (has_groups(part)) {
      html += "<tr>";
      for (size_t c = 0; c < part.columns.size(); c += group_size(part, c)) {
        html += fmt::format(R"(<th colspan="{}">{}</th>)", group_size(part, c), escape_xml(part.columns[c].group));
      }
      html += "</tr>\n";
    }
    const std::vector<Line> lines = render(part, {escape_xml, {"<b>{}</b>", "<u>{}</u>"}});
    const Line classes = by_alignment(part, "", R"( class="number")");
    for (size_t i = 0; i < lines.size(); ++i) {
      html += "<tr>";
      for (size_t c = 0; c < lines[i].size(); ++c) {
        html += fmt::format("<{0}{1}>{2}</{0}>", i == 0 ? "th" : "td", classes[c], lines[i][c]);
      }
      html += "</tr>\n";
    }
    html += "</table>\n";
  }
  return html;
}

}  // namespace fovea
