#pragma once

#include <string>
#include <string_view>

namespace fovea {

// File and method names are the user's, and may hold anything. These keep them text in each format, and on one line.

std::string escape_xml(std::string_view text);  // For HTML and SVG, in content and in attributes.
std::string escape_csv(std::string_view text);  // A field that no spreadsheet takes for a formula.
std::string escape_markdown(std::string_view text);
std::string escape_latex(std::string_view text);

// Whether a spreadsheet would run this field of a CSV file. escape_csv puts an apostrophe before such a one.
bool is_formula(std::string_view field);

}  // namespace fovea
