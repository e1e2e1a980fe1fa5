#pragma once

#include <charconv>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace fovea {

// Valid UTF-8 on one line: control characters and stray bytes become U+FFFD.
std::string printable(std::string_view text);

// The same for text of several lines, in which each `line_break` stays.
std::string printable_lines(std::string_view text, std::string_view line_break = "\n");

// The columns that printable text takes in a terminal; East Asian letters take two.
size_t display_width(std::string_view text);

std::string lower_case(std::string text);

// Each line made printable and indented, after a line break.
std::string indented_lines(std::span<const std::string> lines);

// "1 pair", "2 pairs".
std::string counted(size_t count, const std::string& noun);

// Nothing unless all of the text is a whole number that fits the type.
template <typename T>
std::optional<T> parse_integer(std::string_view text, int base = 10) {
  T number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, base);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

}  // namespace fovea
