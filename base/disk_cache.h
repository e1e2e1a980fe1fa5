#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace fovea {

// XDG_CACHE_HOME, or else ~/.cache. Empty if there is no home folder either.
std::filesystem::path user_cache_folder();

// Sixteen hexadecimal digits that stand for `text`.
std::string digest(std::string_view text);

// Results that are slow to make, a file for each. Processes may share a folder. A damaged file counts as missing, and
// a folder that cannot be written only costs time.
class DiskCache {
 public:
  // With an empty path, nothing is kept.
  explicit DiskCache(std::filesystem::path folder) : folder_(std::move(folder)) {}

  std::optional<std::string> get(std::string_view key) const;
  void put(std::string_view key, std::string_view value) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace fovea
