#pragma once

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

}  // namespace fovea
