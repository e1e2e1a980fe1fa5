#include "fovea/base/disk_cache.h"

#include <cstdlib>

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
std::optional<std::string> DiskCache::get(std::string_view key) const try {
  if (folder_.empty()) return std::nullopt;
  const std::string text = read_file(folder_ / digest(key));
  std::string value = text.substr(text.find('\n') + 1);
  return text.starts_with(digest(value)) ? std::optional(std::move(value)) : std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

void DiskCache::put(std::string_view key, std::string_view value) const try {
  if (!folder_.empty()) write_file(folder_ / digest(key), fmt::format("{}\n{}", digest(value), value), Durable::no);
} catch (const Error&) {
  // The value will be made again when it is next needed.
}

}  // namespace fovea
