#include "fovea/base/settings.h"

#include <fmt/ranges.h>

#include <charconv>
#include <cstdlib>

namespace fovea {
namespace {

[[noreturn]] void refuse(const std::string& name, const std::string& allowed, const std::string& text) {
  fail<UsageError>("{} must be {}, not '{}'", name, allowed, text);
}

// All of `text` must be the number.
std::errc read_number(const std::string& text, auto& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return end == text.data() + text.size() ? error : std::errc::invalid_argument;
}

template <typename T>
void parse(const std::string& name, const std::vector<std::string>& texts, T& value) {
  if (texts.size() != 1) fail<UsageError>("{} takes one value, not {}", name, texts.size());
  const std::string& text = texts[0];
  if constexpr (std::is_same_v<T, bool>) {
    if (text != "true" && text != "false") refuse(name, "true or false", text);
    value = text == "true";
  } else if constexpr (std::is_arithmetic_v<T>) {
    const std::errc error = read_number(text, value);
    if (error == std::errc::result_out_of_range) fail<UsageError>("{} is out of range: {}", name, text);
    if (error != std::errc()) refuse(name, std::is_integral_v<T> ? "a whole number" : "a number", text);
  } else if constexpr (std::is_same_v<T, NumberOrPath>) {
    double number = 0;
    value = read_number(text, number) == std::errc() ? NumberOrPath(number) : NumberOrPath(text);
  } else {
    value = text;
  }
}

void parse(const std::string& /*name*/, const std::vector<std::string>& texts, Paths& value) {
  value.assign(texts.begin(), texts.end());
}

std::vector<std::string> texts_of(const Setting& setting) {
  return std::visit(
      []<typename T>(const T* value) -> std::vector<std::string> {
        if constexpr (std::is_same_v<T, Paths>) {
          return {value->begin(), value->end()};
        } else if constexpr (std::is_arithmetic_v<T>) {
          return {fmt::format("{}", *value)};
        } else if constexpr (std::is_same_v<T, NumberOrPath>) {
          return {value->path.empty() ? fmt::format("{}", value->number) : value->path.string()};
        } else {
          return {std::string(*value)};
        }
      },
      setting.value);
}

void check_range(const Setting& setting, double number) {
  if (number >= setting.min && number <= setting.max) return;
  const bool bounded = setting.max < std::numeric_limits<double>::max();
  fail<UsageError>("{} must be {} or more{}, not {}", setting.name, setting.min,
                   bounded ? fmt::format(" and at most {}", setting.max) : "", setting.text());
}

void check_choice(const Setting& setting, const std::string& text) {
  const std::string& choices = setting.hint;
  if (choices.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789|_-") != std::string::npos) return;
  const bool is_listed = ('|' + choices + '|').find('|' + text + '|') != std::string::npos;
  if (!is_listed || text.find('|') != std::string::npos) refuse(setting.name, "one of " + choices, text);
}

void check_value(const Setting& setting) {
  std::visit(
      [&]<typename T>(const T* value) {
        if constexpr (std::is_arithmetic_v<T>) check_range(setting, static_cast<double>(*value));
        if constexpr (std::is_same_v<T, NumberOrPath>) check_range(setting, value->number);
        if constexpr (std::is_same_v<T, std::string>) check_choice(setting, *value);
      },
      setting.value);
}

void assign(const Setting& setting, const std::vector<std::string>& texts) {
  std::visit([&](auto* value) { parse(setting.name, texts, *value); }, setting.value);
  check_value(setting);
}

}  // namespace

std::string Setting::text() const { return fmt::format("{}", fmt::join(texts_of(*this), ", ")); }

Assignments overlay(const Assignments& weaker, Assignments stronger) {
  stronger.insert(weaker.begin(), weaker.end());
  return stronger;
}

Assignments assignments_of(const Settings& settings) {
  Assignments assignments;
  for (const Setting& setting : settings) assignments[setting.name] = texts_of(setting);
  return assignments;
}

Assignments stored_assignments(const Settings& defaults, const std::map<std::string, std::string>& stored) {
  Assignments assignments = assignments_of(defaults);
  for (const Setting& setting : defaults) {
    if (setting.value_in_older_files) assignments[setting.name] = {*setting.value_in_older_files};
    if (stored.contains(setting.name)) assignments[setting.name] = {stored.at(setting.name)};
  }
  return assignments;
}

void apply_assignments(const Settings& settings, const Assignments& assignments) {
  for (const auto& [name, texts] : assignments) {
    const auto setting = std::ranges::find(settings, name, &Setting::name);
    if (setting == settings.end()) fail<UsageError>("unknown setting '{}'; --help lists the known ones", name);
    assign(*setting, texts);
  }
}

void consume_assignments(const Settings& settings, Assignments& assignments) {
  for (const Setting& setting : settings) {
    if (const auto given = assignments.extract(setting.name)) assign(setting, given.mapped());
  }
}

void check_values(const Settings& settings) {
  for (const Setting& setting : settings) check_value(setting);
}

std::string environment(const char* variable, const std::string& otherwise) {
  const char* value = std::getenv(variable);
  return value != nullptr && *value != 0 ? value : otherwise;
}

int environment_choice(const char* variable, const std::vector<std::string>& choices) {
  const std::string value = environment(variable, choices[0]);
  const auto found = std::ranges::find(choices, value);
  if (found == choices.end()) fail("{} is '{}', but must be one of: {}", variable, value, fmt::join(choices, ", "));
  return found - choices.begin();
}

}  // namespace fovea
