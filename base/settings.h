#pragma once

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <variant>

#include "fovea/base/error.h"
#include "fovea/base/lists.h"

// One table describes a struct of options to the command line, to TOML files and to checkpoints.

namespace fovea {

// A request that cannot be right, whatever the files hold. Executables exit with status 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

using Paths = std::vector<std::filesystem::path>;

// A list that can also be given as one path: `list = "a"` or `list = {"a", "b"}`.
struct OneOrMorePaths : Paths {
  OneOrMorePaths() = default;
  OneOrMorePaths(std::initializer_list<std::filesystem::path> paths) : Paths(paths) {}
  OneOrMorePaths(Paths paths) : Paths(std::move(paths)) {}
  template <std::convertible_to<std::filesystem::path> Path>
  OneOrMorePaths(const Path& path) : Paths(1, path) {}
};

// One or the other: `value = 0.1` or `value = "folder"`. On the command line, whatever is not a number is a path.
struct NumberOrPath {
  NumberOrPath(double value = 0) : number(value) {}
  template <std::convertible_to<std::filesystem::path> Path>
  NumberOrPath(const Path& value) : path(value) {}
  bool operator==(const NumberOrPath&) const = default;

  double number = 0;
  std::filesystem::path path;
};

struct Setting {
  std::string name;  // the flag without its dashes, and the key in files
  std::variant<bool*, int*, int64_t*, double*, std::string*, std::filesystem::path*, Paths*, NumberOrPath*> value;
  std::string hint;  // "N" or "DIR"; lower-case words between bars are the only values allowed
  std::string help;  // of a switch that is on by default, what follows "Without"
  double min = 0;    // of a number
  double max = std::numeric_limits<double>::max();

  // What a stored file means if it was written before this setting existed. Unless this says otherwise it means the
  // default, so set this when a new setting's default changes behaviour, and before you change an old one's default.
  std::optional<std::string> value_in_older_files;

  // Reads back to the same value. A list's items are joined by commas.
  std::string text() const;
};
using Settings = std::vector<Setting>;

inline Settings operator+(Settings first, const Settings& second) { return chained(std::move(first), second); }

// Values as text, by the setting's name. A list setting may have any number of values; every other has exactly one.
using Assignments = std::map<std::string, std::vector<std::string>>;

// Where both give a value, `stronger` wins.
Assignments overlay(const Assignments& weaker, Assignments stronger);
Assignments assignments_of(const Settings& settings);

// The value of every setting according to a stored file's metadata, also of those that are newer than the file.
// `defaults` must hold their default values.
Assignments stored_assignments(const Settings& defaults, const std::map<std::string, std::string>& stored);

// These throw a UsageError that names the setting.
void apply_assignments(const Settings& settings, const Assignments& assignments);
// Applies and removes those of the assignments that `settings` has.
void consume_assignments(const Settings& settings, Assignments& assignments);
void check_values(const Settings& settings);

// An environment variable. One that is set to nothing counts as unset.
std::string environment(const char* variable, const std::string& otherwise = "");
// The position of its value among `choices`, the first of which is the default. Fails on any other value.
int environment_choice(const char* variable, const std::vector<std::string>& choices);

}  // namespace fovea
