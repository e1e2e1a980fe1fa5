#include "fovea/metrics/escape.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

namespace fovea {
namespace {

// The length of the printable UTF-8 character at the start, or 0.
size_t character_length(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  const size_t length = std::countl_one(lead);
  if (length == 0) return lead >= ' ' && lead != 0x7f ? 1 : 0;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  uint32_t code = lead & (0x7f >> length);
  for (size_t i = 1; i < length; ++i) {
    if ((text[i] & 0xc0) != 0x80) return 0;
    code = code << 6 | (text[i] & 0x3f);
  }
  constexpr std::array<uint32_t, 5> kLowest = {0, 0, 0xa0, 0x800, 0x10000};
  const bool reserved = (code >= 0xd800 && code <= 0xdfff) || code == 0xfffe || code == 0xffff || code > 0x10ffff;
  return code >= kLowest[length] && !reserved ? length : 0;
}

std::string replace_each(std::string_view text, const auto& replacement) {
  std::string escaped;
  for (const char letter : printable(text)) escaped += replacement(letter);
  return escaped;
}

bool among(std::string_view letters, char letter) { return letters.find(letter) != std::string_view::npos; }

}  // namespace

std::string printable(std::string_view text) {
  std::string clean;
  while (!text.empty()) {
    const size_t length = character_length(text);
    clean += length > 0 ? text.substr(0, length) : "\uFFFD";
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return clean;
}

size_t display_width(std::string_view text) {
  size_t width = 0;
  for (const uint8_t byte : text) {
    if ((byte & 0xc0) != 0x80) width += (byte >= 0xe3 && byte <= 0xed) || byte >= 0xf0 ? 2 : 1;
  }
  return width;
}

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

std::string escape_csv(std::string_view text) {
  std::string field = replace_each(text, [](char letter) { return std::string(letter == '"' ? 2 : 1, letter); });
  const size_t first = field.find_first_not_of(' ');
  if (first != std::string::npos && among("=+-@", field[first])) field.insert(0, 1, '\'');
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
