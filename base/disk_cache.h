#pragma once

#include "fovea/base/file.h"
#include "fovea/base/settings.h"

namespace fovea {

// XDG_CACHE_HOME, or else ~/.cache. Empty if there is no home folder either.
inline std::filesystem::path user_cache_folder() {
  const std::string home = environment("HOME");
  return environment("XDG_CACHE_HOME", home.empty() ? "" : home + "/.cache");
}

// Sixteen hexadecimal digits that stand for `text`.
inline std::string digest(std::string_view text) { return fmt::format("{:016x}", std::hash<std::string_view>()(text)); }

// Results that are slow to make. Each has a file, which holds the value's digest on a line and then the value.
// Processes may share a folder. A damaged file counts as missing, and a folder that cannot be written only costs time.
class DiskCache {
 public:
  // With an empty path, nothing is kept.
  explicit DiskCache(std::filesystem::path folder) : folder_(std::move(folder)) {}

  std::optional<std::string> get(std::string_view key) const try {
    if (folder_.empty()) return std::nullopt;
    const std::string text = read_file(folder_ / digest(key));
    std::string value = text.substr(text.find('\n') + 1);
    return text.starts_with(digest(value)) ? std::optional(std::move(value)) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }

  void put(std::string_view key, std::string_view value) const try {
    if (!folder_.empty()) write_file(folder_ / digest(key), fmt::format("{}\n{}", digest(value), value), Durable::no);
  } catch (const Error&) {
    // The value will be made again when it is next needed.
  }

 private:
  std::filesystem::path folder_;
};

}  // namespace fovea
