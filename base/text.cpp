#include "fovea/base/text.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "fovea/base/error.h"

namespace fovea {

// The length of the printable UTF-8 character at the start, or 0.
static size_t character_length(std::string_view text) {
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

std::string printable(std::string_view text) {
  std::string clean;
  while (!text.empty()) {
    const size_t length = character_length(text);
    clean += length > 0 ? text.substr(0, length) : "\uFFFD";
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return clean;
}

std::string printable_lines(std::string_view text, std::string_view line_break) {
  std::string clean;
  for (size_t end = 0; (end = text.find(line_break)) != std::string_view::npos;
       text.remove_prefix(end + line_break.size())) {
    clean += printable(text.substr(0, end)).append(line_break);
  }
  return clean + printable(text);
}

size_t display_width(std::string_view text) {
  size_t width = 0;
  for (const uint8_t byte : text) {
    if ((byte & 0xc0) != 0x80) width += (byte >= 0xe3 && byte <= 0xed) || byte >= 0xf0 ? 2 : 1;
  }
  return width;
}

std::string lower_case(std::string text) {
  for (char& letter : text) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return text;
}

std::string indented_lines(std::span<const std::string> lines) {
  std::string text;
  for (const std::string& line : lines) text += "\n  " + printable(line);
  return text;
}

std::string counted(size_t count, const std::string& noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace fovea
