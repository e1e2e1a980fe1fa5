#include <doctest/doctest.h>

#include <cmath>
#include <limits>

#include "fovea/base/text.h"
#include "fovea/data/image/image_file.h"
#include "fovea/metrics/report/escape.h"
#include "fovea/metrics/report/feature_picture.h"
#include "fovea/metrics/report/page.h"
#include "fovea/metrics/report/score_table.h"

namespace fovea {
namespace {

bool holds(const std::string& text, const std::string& part) { return text.find(part) != std::string::npos; }

Table ablation() {
  return {.columns = {{"net"}, {"set"}, {"sm", Better::kHigher, 2, "$S$"}, {"mae", Better::kLower, 1}},
          .rows = {{"a_1", "X", mean_and_spread(std::array{0.5, 0.7, 0.9}), 0.31},
                   {"写真", "X", 0.6, 0.29},
                   {"c", "Y", 0.9, {}}},
          .group_column = 1};
}

TEST_CASE("a table marks the best and second best of each group, and ties as printed") {
  CHECK(to_markdown(ablation()) ==
        "| net | set | sm ↑ | mae ↓ |\n"
        "| --- | --- | ---: | ---: |\n"
        "| a\\_1 | X | **0.70** ± 0.20 | **0.3** |\n"
        "| 写真 | X | *0.60* | **0.3** |\n"
        "| c | Y | 0.90 |  |\n");
  CHECK(to_text(ablation()) ==
        "net   set           sm  mae\n"
        "a_1   X    0.70 ± 0.20  0.3\n"
        "写真  X           0.60  0.3\n"
        "c     Y           0.90\n");
  const std::string latex = to_latex(ablation());
  CHECK(holds(latex, "\\begin{tabular}{llcc}\n\\toprule\nnet & set & $S$\\,$\\uparrow$ &"));
  CHECK(holds(latex, "a\\_1 & X & \\textbf{0.70}\\,$\\pm$\\,0.20 & \\textbf{0.3} \\\\\n"));
  CHECK(holds(latex, "\\midrule\nc & Y"));
  CHECK(to_csv(ablation()).starts_with("net,set,sm,sm_spread,mae\n"));
  CHECK(to_csv(ablation()).ends_with("写真,X,0.6,,0.29\nc,Y,0.9,,\n"));
  CHECK_THROWS_WITH(to_text({{{"one"}}, {{1.0, 2.0}}}), doctest::Contains("has a row of 2"));
}

TEST_CASE("a paper's table has a group of columns for each set, and ranks no quoted figure") {
  Cell quoted(0.01);
  quoted.ranked = false;
  const std::array measures = {find_measure("mae"), find_measure("max-f")};
  const std::vector<ScoreRow> rows = {{"a", "X&", {0.2, 0.7}},
                                      {"b", "X&", {0.1, 0.7}},
                                      {"c", "X&", {0.3, 0.6}},
                                      {"paper", "X&", {quoted, {}}},
                                      {"b", "<Y>", {0.4, 0.5}}};
  const Table table = paper_table(rows, measures);
  CHECK(holds(to_latex(table),
              R"(\multicolumn{1}{c}{} & \multicolumn{2}{c}{X\&} & \multicolumn{2}{c}{\textless{}Y\textgreater{}} \\
\cmidrule(lr){2-3}\cmidrule(lr){4-5}
Method & MAE)"));
  CHECK(holds(to_latex(table), R"(a & \underline{0.2000} & \textbf{0.7000} & - & - \\
b & \textbf{0.1000} & \textbf{0.7000} & 0.4000 & 0.5000 \\
c & 0.3000 & \underline{0.6000} & - & - \\
paper & 0.0100 &  & - & - \\
)"));
  CHECK(holds(to_html(table), R"(<th colspan="2">X&amp;</th><th colspan="2">&lt;Y&gt;</th>)"));
  CHECK(
      holds(to_html(table), R"(<tr><td>a</td><td class="number"><u>0.2000</u></td><td class="number"><b>0.7000</b>)"));
}

TEST_CASE("a table too wide for a page is parted evenly between its sets") {
  std::vector<ScoreRow> rows;
  for (const char* set : {"A", "B", "C", "D", "E", "F"}) rows.push_back({"net", set, {1.0 * set[0], 0.0, 0.0}});
  const auto measures = std::span(kMeasures).first(3);
  const std::string six = to_latex(paper_table(rows, measures));
  CHECK(holds(six, "{tabular}{lccccccccc}"));
  CHECK(holds(
      six,
      "net & 68.0000 & 0.0000 & 0.0000 & 69.0000 & 0.0000 & 0.0000 & 70.0000 & 0.0000 & 0.0000 \\\\\n\\bottomrule"));
  CHECK(holds(to_latex(paper_table(std::span(rows).first(5), measures)), "{tabular}{l" + std::string(15, 'c') + "}"));
}

TEST_CASE("CSV is read back as it was written") {
  const auto rows = read_csv(to_csv({{{"set"}, {"sm"}}, {{"=a,\"b\"", 0.1}, {"-c", {}}, {"'d", 2.0}}}));
  using Row = std::map<std::string, std::string>;
  CHECK(rows == std::vector<Row>{
                    {{"set", "=a,\"b\""}, {"sm", "0.1"}}, {{"set", "-c"}, {"sm", ""}}, {{"set", "'d"}, {"sm", "2"}}});
}

TEST_CASE("CSV that an editor saved again is read the same, and a damaged file gives no rows") {
  for (const char* text : {"\uFEFFset,sm\r\nA,0.5\r\n\r\n", "\"set\",sm\n\"A\",0.5"})
    CHECK(read_csv(text) == read_csv("set,sm\nA,0.5\n"));
  CHECK(read_csv("set,sm\nA,0.5\n").at(0).at("sm") == "0.5");
  CHECK(read_csv("set,sm\n" + std::string(1 << 18, '\0')).empty());
}

TEST_CASE("text stays text in every format") {
  CHECK(printable("a\nb\x1b[2J\xc2\x9b\xed\xa0\x80é\xe5") == "a\uFFFDb\uFFFD[2J\uFFFD\uFFFD\uFFFD\uFFFD\uFFFDé\uFFFD");
  CHECK(escape_xml("<a href='x'>&\"") == "&lt;a href=&#39;x&#39;&gt;&amp;&quot;");
  for (const std::string formula : {"=1+1", "+1", "-1", "@SUM(A1)", " =1"}) CHECK(escape_csv(formula) == "'" + formula);
  CHECK(escape_csv("a;=1") == "\"a;=1\"");
  CHECK(escape_markdown("[a](b)|*") == R"(\[a\](b)\|\*)");
  CHECK(
      escape_latex(R"([\input{x}] 5% a--b ^^41 $#&~)") ==
      R"({[}\textbackslash{}input\{x\}{]} 5\% a-{}-b \textasciicircum{}\textasciicircum{}41 \$\#\&\textasciitilde{})");
}

TEST_CASE("a plot puts points where its axes say") {
  const std::string svg = to_svg({"", {"", 0, 10}, {"", 0, 10}, {{"", {0, 5, 10}, {0, 5, 10}}}});
  CHECK(holds(svg, "M66.00 292.00L243.00 162.00L420.00 32.00"));
  CHECK(holds(svg, R"(<text x="60.0" y="140.0" text-anchor="end">6</text>)"));
  CHECK(holds(svg, R"(<text x="349.2" y="308.0" text-anchor="middle">8</text>)"));
}

TEST_CASE("a long series is thinned but keeps its spike, and odd ones draw no rubbish") {
  Series loss;
  for (int step = 0; step < 100'000; ++step) {
    loss.x.push_back(step);
    loss.y.push_back(step == 54'321 ? 9 : std::sin(step));
  }
  const std::string svg = to_svg({.y = {.max = 9}, .series = {loss}});
  CHECK(svg.size() < 60'000);
  CHECK(holds(svg, " 32.00L"));

  const double nan = std::numeric_limits<double>::quiet_NaN(), inf = std::numeric_limits<double>::infinity();
  for (const Series& odd : {Series{}, Series{"", {1}, {0}}, Series{"", {1, 2, 3, 4}, {nan, 2, inf, 2}}}) {
    const std::string drawn = to_svg({.series = {odd}});
    CHECK(!holds(drawn, "nan"));
    CHECK(!holds(drawn, "inf"));
  }
}

TEST_CASE("a page embeds its pictures and escapes its text") {
  Page page("<t>", 10);
  page.heading("<h>");
  page.paragraph("<q>");
  page.preformatted("<a>\n<b>");
  page.pictures({"\"c"}, {{"<l>", {Image(600, 300, 1), Image()}, {"<k>"}}});
  const std::string html = page.html();
  for (const char* markup : {"<t>", "<h>", "<q>", "<a>", "<b>", "<l>", "<k>"}) CHECK(!holds(html, markup));
  CHECK(holds(html, "<pre>&lt;a&gt;\n&lt;b&gt;\n</pre>"));
  CHECK(holds(html, "content=\"10\""));
  // A PNG's signature and the start of a header of 256 x 128.
  CHECK(holds(
      html,
      "alt=\"&quot;c\" width=\"180\" height=\"90\" src=\"data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAQAAAACA"));
}

TEST_CASE("feature pictures grow lighter with the value") {
  const std::vector<float> features = {0, 0, 4, -2, 1, 3, 9, -3};
  const Image mean = to_grey(feature_picture(features, 2, 2, 2, 6));
  REQUIRE(mean.width == 6);
  CHECK((*mean.at(2, 2) < *mean.at(3, 0) && *mean.at(3, 0) < *mean.at(0, 3) && *mean.at(0, 3) < *mean.at(5, 5)));
  const Image grid = to_grey(channel_grid(features, 2, 2, 2, 16, 2));
  REQUIRE((grid.width == 6 && grid.height == 2));
  CHECK(*grid.at(1, 1) == *grid.at(4, 1));
  CHECK(*grid.at(0, 0) == *grid.at(5, 1));
  CHECK_THROWS(feature_picture(features, 3, 2, 2));
}

}  // namespace
}  // namespace fovea
