#pragma once

#include <filesystem>

#include "fovea/io/download.h"

namespace fovea {

struct HubOptions {
  std::string endpoint;
  std::filesystem::path cache;
  bool offline = false;
  HttpOptions http;  // Its console also shows a download's progress.

  // From the variables that the hub's Python client reads; docs/training.md lists them.
  static HubOptions from_environment(Console console = {.quiet = true});
};

// The checksum by which the hub knows a file, as 64 lower-case hexadecimal digits.
std::string sha256(std::string_view bytes);

// Whether the text has the form "owner/name".
bool is_hub_id(const std::string& text);

// The path of a Hugging Face repository's model.safetensors, in the cache that Python's clients use too. If it is not
// there yet it is downloaded, and enters the cache only once its size and SHA-256 are right.
//
// With `required_sha256`, no other version will do. The cache names its files by theirs, so a cached one costs neither
// a request nor a hash. It fails, before any download, if the repository now holds other bytes.
std::filesystem::path fetch_weights(const std::string& hub_id,
                                    const HubOptions& options = HubOptions::from_environment(),
                                    const std::string& required_sha256 = "");

// The file of that name if there is one, or else what `fetch_weights` gives.
std::filesystem::path locate_weights(const std::string& file_or_hub_id,
                                     const HubOptions& options = HubOptions::from_environment());

}  // namespace fovea
