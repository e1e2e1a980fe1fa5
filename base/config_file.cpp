#include "fovea/base/config_file.h"

#include <toml++/toml.h>

#include <sstream>

#include "fovea/base/file.h"
#include "fovea/base/text.h"

namespace fovea {
namespace {

constexpr size_t kMaxConfigBytes = size_t{1} << 20;

std::string text_of(const toml::node& node, const std::string& key) {
  if (node.is_string()) return node.as_string()->get();
  if (node.is_integer()) return std::to_string(node.as_integer()->get());
  if (node.is_floating_point()) return fmt::format("{}", node.as_floating_point()->get());
  if (node.is_boolean()) return node.as_boolean()->get() ? "true" : "false";
  fail<UsageError>("{} must be text, a number, true or false", key);
}

ConfigTable convert(const toml::table& table) {
  ConfigTable converted;
  for (const auto& [spelling, node] : table) {
    std::string key(spelling.str());
    std::replace(key.begin(), key.end(), '_', '-');
    if (converted.values.contains(key)) fail<UsageError>("{} is given twice", key);
    if (node.is_table()) {
      converted.tables[key].push_back(convert(*node.as_table()));
    } else if (node.is_array_of_tables()) {
      for (const toml::node& item : *node.as_array()) converted.tables[key].push_back(convert(*item.as_table()));
    } else if (node.is_array()) {
      std::vector<std::string>& items = converted.values[key];
      for (const toml::node& item : *node.as_array()) items.push_back(text_of(item, key));
    } else {
      converted.values[key] = {text_of(node, key)};
    }
  }
  return converted;
}

std::string quoted(const std::string& text) {
  std::ostringstream stream;
  const toml::value<std::string> value(printable(text));  // TOML cannot hold bytes that are not UTF-8.
  stream << toml::toml_formatter(value, toml::format_flags::allow_unicode_strings);
  return stream.str();
}

std::string quoted_path(const std::filesystem::path& path) { return quoted(std::filesystem::absolute(path).string()); }

std::string toml_value(const Setting& setting) {
  if (std::holds_alternative<std::string*>(setting.value)) return quoted(setting.text());
  if (std::holds_alternative<std::filesystem::path*>(setting.value)) return quoted_path(setting.text());
  if (const auto* either = std::get_if<NumberOrPath*>(&setting.value); either && !(*either)->path.empty()) {
    return quoted_path(setting.text());
  }
  if (!std::holds_alternative<Paths*>(setting.value)) return setting.text();
  std::string items;
  for (const auto& path : *std::get<Paths*>(setting.value)) items += (items.empty() ? "" : ", ") + quoted_path(path);
  return '[' + items + ']';
}

}  // namespace

ConfigTable read_config_table(const std::filesystem::path& path) {
  const std::string text = read_file(path, kMaxConfigBytes);
  try {
    return convert(toml::parse(text));
  } catch (const toml::parse_error& error) {
    fail<UsageError>("{}, line {}: not valid TOML in UTF-8: {}", path.string(), error.source().begin.line,
                     error.description());
  } catch (const UsageError& error) {
    fail<UsageError>("{}: {}", path.string(), error.what());
  }
}

Assignments checked_values(const ConfigTable& table, const Settings& settings, const std::filesystem::path& path) {
  Assignments values = table.values;
  try {
    if (!table.tables.empty()) fail("unknown table [{}]; settings stand at the top", table.tables.begin()->first);
    for (const Setting& setting : settings) {
      if (!std::holds_alternative<bool*>(setting.value)) continue;
      const auto negation = values.extract("no-" + setting.name);
      if (negation.empty()) continue;
      apply_assignments(settings, {{setting.name, negation.mapped()}});
      const std::vector<std::string> opposite{setting.text() == "true" ? "false" : "true"};
      if (!values.emplace(setting.name, opposite).second) fail("{} is given twice", setting.name);
    }
    apply_assignments(settings, values);
  } catch (const Error& error) {
    fail<UsageError>("{}: {}", path.string(), error.what());
  }
  return values;
}

std::string to_toml(const Settings& settings) {
  std::string text;
  for (const Setting& setting : settings) {
    if (!setting.text().empty()) text += fmt::format("{} = {}\n", setting.name, toml_value(setting));
  }
  return text;
}

}  // namespace fovea
