#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "fovea/base/error.h"

// One table describes a struct of options to the command line, to TOML files and to checkpoints.

namespace fovea {

// A request that cannot be right, whatever the files hold. Executables exit with status 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

using Paths = std::vector<std::filesystem::path>;

struct Setting {
  std::string name;  // the flag without its dashes, and the key in files
  std::variant<bool*, int*, int64_t*, double*, std::string*, std::filesystem::path*, Paths*> value;
  std::string hint;  // "N" or "DIR"; lower-case words between bars are the only values allowed
  std::string help;  // of a switch that is on by default, what follows "Without"
  double min = 0;    // of a number
  double max = std::numeric_limits<double>::max();

  // Reads back to the same value. A list's items are joined by commas.
  std::string text() const;
};
using Settings = std::vector<Setting>;

Settings operator+(Settings first, const Settings& second);

// Values as text, by name. Only a list has other than one.
using Assignments = std::map<std::string, std::vector<std::string>>;

// Where both give a value, `stronger` wins.
Assignments overlay(const Assignments& weaker, Assignments stronger);
Assignments assignments_of(const Settings& settings);

// Removes from `assignments` those that `settings` has, and returns them.
Assignments take_assignments(const Settings& settings, Assignments& assignments);

// Both throw a UsageError that names the setting.
void apply_assignments(const Settings& settings, const Assignments& assignments);
void check_values(const Settings& settings);

}  // namespace fovea
