#include "fovea/metrics/report/table.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <regex>
#include <set>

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
  return std::any_of(table.rows.begin(), table.rows.end(),
                     [&](const auto& row) { return (row[column].*part).has_value(); });
}

bool is_numeric(const Table& table, size_t column) { return any_cell(table, column, &Cell::value); }

bool same_group(const Table& table, size_t a, size_t b) {
  return !table.group_column ||
         table.rows[a].at(*table.group_column).text == table.rows[b].at(*table.group_column).text;
}

std::string fixed(double value, int decimals) { return fmt::format("{:.{}f}", value, decimals); }

// 0 for the best figure and 1 for the second best. Figures that print the same are equally good, and one with no
// rival has no rank.
std::optional<size_t> rank_of(const Table& table, size_t row, size_t column) {
  const Column& heading = table.columns[column];
  const Cell& own = table.rows[row][column];
  if (heading.better == Better::kNeither || !own.ranked || std::isnan(*own.value)) return {};
  std::set<std::string> better;
  bool rivals = false;
  for (size_t other = 0; other < table.rows.size(); ++other) {
    const Cell& rival = table.rows[other][column];
    if (other == row || !rival.value || !rival.ranked || !same_group(table, row, other)) continue;
    rivals = true;
    if (heading.better == Better::kHigher ? *rival.value > *own.value : *rival.value < *own.value) {
      better.insert(fixed(*rival.value, heading.decimals));
    }
  }
  better.erase(fixed(*own.value, heading.decimals));
  return rivals && better.size() < 2 ? std::optional(better.size()) : std::nullopt;
}

// The titles, then the rows.
std::vector<Line> render(const Table& table, const Style& style) {
  check_shape(table);
  std::vector<Line> lines(1);
  for (const Column& column : table.columns) {
    const bool has_latex = style.escape == escape_latex && !column.latex.empty();
    lines[0].push_back(has_latex ? column.latex : style.escape(column.heading.empty() ? column.title : column.heading));
    if (column.better != Better::kNeither) lines[0].back() += style.arrows[column.better == Better::kLower];
  }
  for (size_t r = 0; r < table.rows.size(); ++r) {
    Line& line = lines.emplace_back();
    for (size_t c = 0; c < table.columns.size(); ++c) {
      const Cell& cell = table.rows[r][c];
      const int decimals = table.columns[c].decimals;
      std::string text = cell.value ? fixed(*cell.value, decimals) : style.escape(cell.text);
      if (const auto rank = cell.value ? rank_of(table, r, c) : std::nullopt)
        text = fmt::format(fmt::runtime(style.marks[*rank]), text);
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
    std::for_each(part.rows.begin(), part.rows.end(), keep_own_columns);
  }
  return parts;
}

bool has_groups(const Table& table) { return !table.columns.empty() && !table.columns.back().group.empty(); }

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
    lines[0][c] = printable(table.columns[c].title);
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

std::vector<std::map<std::string, std::string>> read_csv(const std::string& text) {
  // A field, quoted or not, without the apostrophe that guards a formula; then the comma or the line break.
  const std::regex field(R"re((?:"(?:'(?= *[-=+@]))?((?:[^"]|"")*)"|(?:'(?= *[-=+@]))?([^,\r\n]*))(,|\r?\n))re"),
      quotes("\"\"");
  std::vector<std::map<std::string, std::string>> rows;
  Line titles, line;
  for (std::sregex_iterator match(text.begin(), text.end(), field), end; match != end; ++match) {
    line.push_back(std::regex_replace(match->str(1), quotes, "\"") + match->str(2));
    if (match->str(3) == ",") continue;
    if (line.size() == titles.size()) rows.emplace_back();
    for (size_t c = 0; line.size() == titles.size() && c < line.size(); ++c) rows.back()[titles[c]] = line[c];
    if (titles.empty()) titles = line;
    line.clear();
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
  for (const Line& line : lines) text += fmt::format("| {} |\n", join(line, " | "));
  return text;
}

std::string to_latex(const Table& table) {
  const Style style{escape_latex,
                    {R"(\textbf{{{}}})", R"(\underline{{{}}})"},
                    {R"(\,$\uparrow$)", R"(\,$\downarrow$)"},
                    R"(\,$\pm$\,)"};
  std::string body, alignment;
  for (const Table& part : split_wide(table)) {
    alignment = std::max(alignment, join(by_alignment(part, "l", "c"), ""),
                         [](auto& a, auto& b) { return a.size() < b.size(); });
    body += body.empty() ? "\\toprule\n" : "\\midrule[\\heavyrulewidth]\n";
    Line groups;
    std::string rules;
    for (size_t c = 0; has_groups(part) && c < part.columns.size(); c += group_size(part, c)) {
      groups.push_back(
          fmt::format(R"(\multicolumn{{{}}}{{c}}{{{}}})", group_size(part, c), escape_latex(part.columns[c].group)));
      if (!part.columns[c].group.empty())
        rules += fmt::format(R"(\cmidrule(lr){{{}-{}}})", c + 1, c + group_size(part, c));
    }
    if (has_groups(part)) body += fmt::format("{} \\\\\n{}\n", join(groups, " & "), rules);
    const std::vector<Line> lines = render(part, style);
    for (size_t i = 0; i < lines.size(); ++i) {
      if (i == 1 || (i > 1 && !same_group(part, i - 2, i - 1))) body += "\\midrule\n";
      body += join(lines[i], " & ") + " \\\\\n";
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
                     alignment, body);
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
