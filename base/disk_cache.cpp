#include "fovea/base/disk_cache.h"

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "fovea/base/error.h"
#include "fovea/base/file.h"

namespace fovea {

std::string digest(std::string_view text) { return fmt::format("{:016x}", std::hash<std::string_view>()(text)); }

std::filesystem::path user_cache_folder() {
  const char* caches = std::getenv("XDG_CACHE_HOME");
  if (caches != nullptr && *caches != '\0') return caches;
  const char* home = std::getenv("HOME");
  return home != nullptr ? std::filesystem::path(home) / ".cache" : "";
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
  try {
    write_file(folder_ / digest(key), fmt::format("{}\n{}", digest(value), value), Durable::no);
  } catch (const Error&) {
    // The value will be made again when it is next needed.
  }
}

}  // namespace fovea
