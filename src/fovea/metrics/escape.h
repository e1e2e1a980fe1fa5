#pragma once

#include <string>
#include <string_view>

namespace fovea {

// File and method names are the user's, and may hold anything. These keep them text in each format.

// Valid UTF-8 on one line: control characters and stray bytes become U+FFFD. All the others start from this.
std::string printable(std::string_view text);

// The columns that printable text takes in a terminal; East Asian letters take two.
size_t display_width(std::string_view text);

std::string escape_xml(std::string_view text);  // For HTML and SVG, in content and in attributes.
std::string escape_csv(std::string_view text);  // A field that no spreadsheet takes for a formula.
std::string escape_markdown(std::string_view text);
std::string escape_latex(std::string_view text);

}  // namespace fovea
