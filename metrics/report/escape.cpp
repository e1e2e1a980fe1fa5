#include "fovea/metrics/report/escape.h"

#include "fovea/base/text.h"

namespace fovea {
namespace {

std::string replace_each(std::string_view text, const auto& replacement) {
  std::string escaped;
  for (const char letter : printable(text)) escaped += replacement(letter);
  return escaped;
}

bool among(std::string_view letters, char letter) { return letters.find(letter) != std::string_view::npos; }

}  // namespace

std::string escape_xml(std::string_view text) {
  return replace_each(text, [](char letter) -> std::string {
    switch (letter) {
      case '&': return "&amp;";
      case '<': return "&lt;";
      case '>': return "&gt;";
      case '"': return "&quot;";
      case '\'': return "&#39;";
      default: return {letter};
    }
  });
}

bool is_formula(std::string_view field) {
  const size_t first = field.find_first_not_of(' ');
  return first != std::string_view::npos && among("=+-@", field[first]);
}

std::string escape_csv(std::string_view text) {
  std::string field = replace_each(text, [](char letter) { return std::string(letter == '"' ? 2 : 1, letter); });
  if (is_formula(field)) field.insert(0, 1, '\'');
  return field.find_first_of(",;\"") == std::string::npos ? field : '"' + field + '"';
}

std::string escape_markdown(std::string_view text) {
  return replace_each(text, [](char letter) {
    return among(R"(\`*_[]<>|&~$#!)", letter) ? std::string{'\\', letter} : std::string{letter};
  });
}

std::string escape_latex(std::string_view text) {
  char previous = 0;
  return replace_each(text, [&](char letter) -> std::string {
    const bool repeated = letter == previous;
    previous = letter;
    if (among("&%$#_{}", letter)) return {'\\', letter};
    // After the \\ that ends a row, [ and * would be its options; doubled dashes and quotes would be ligatures.
    if (among("[]*", letter)) return {'{', letter, '}'};
    if (repeated && among("-',", letter)) return {'{', '}', letter};
    switch (letter) {
      case '\\': return R"(\textbackslash{})";
      case '~': return R"(\textasciitilde{})";
      case '^': return R"(\textasciicircum{})";
      case '`': return R"(\textasciigrave{})";
      case '<': return R"(\textless{})";
      case '>': return R"(\textgreater{})";
      case '|': return R"(\textbar{})";
      default: return {letter};
    }
  });
}

}  // namespace fovea
