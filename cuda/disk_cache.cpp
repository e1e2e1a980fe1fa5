#include "fovea/cuda/disk_cache.h"

#include <fmt/core.h>

#include <cstdlib>
#include <fstream>
#include <random>
#include <sstream>

namespace fovea::cuda {

std::string digest(std::string_view text) { return fmt::format("{:016x}", std::hash<std::string_view>()(text)); }

std::filesystem::path DiskCache::usual_folder() {
  const char* caches = std::getenv("XDG_CACHE_HOME");
  if (caches != nullptr && *caches != '\0') return std::filesystem::path(caches) / "fovea/cuda";
  const char* home = std::getenv("HOME");
  return home != nullptr ? std::filesystem::path(home) / ".cache/fovea/cuda" : "";
}

// A file holds the digest of its value on a line, and then the value.
std::optional<std::string> DiskCache::get(std::string_view key) const {
  if (folder_.empty()) return std::nullopt;
  std::ifstream file(folder_ / digest(key), std::ios::binary);
  std::string expected;
  if (!std::getline(file, expected)) return std::nullopt;
  std::ostringstream rest;
  rest << file.rdbuf();
  std::string value = rest.str();
  if (digest(value) != expected) return std::nullopt;
  return value;
}

void DiskCache::put(std::string_view key, std::string_view value) const {
  if (folder_.empty()) return;
  std::error_code ignored;
  std::filesystem::create_directories(folder_, ignored);
  const auto draft = folder_ / fmt::format("{}.{:x}", digest(key), std::random_device()());
  std::ofstream(draft, std::ios::binary) << digest(value) << '\n' << value;
  std::filesystem::rename(draft, folder_ / digest(key), ignored);
}

}  // namespace fovea::cuda
