#pragma once

#include "fovea/base/settings.h"

namespace fovea {

// A TOML table.
struct ConfigTable {
  Assignments values;                                      // with dashes for underscores in the keys
  std::map<std::string, std::vector<ConfigTable>> tables;  // one for [name], any number for [[name]]
};

ConfigTable read_config_table(const std::filesystem::path& path);

// Checks a table that should hold only the given settings, and gives its values. As on the command line, "no-augment =
// true" means "augment = false". Errors name `path`.
Assignments checked_values(const ConfigTable& table, const Settings& settings, const std::filesystem::path& path);

// A line for each setting that is not empty, with absolute paths.
std::string to_toml(const Settings& settings);

}  // namespace fovea
