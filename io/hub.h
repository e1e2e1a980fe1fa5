#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

namespace fovea {

struct HubOptions {
  std::string endpoint;
  std::filesystem::path cache;
  bool offline = false;
  std::function<void(int64_t received, int64_t total)> progress;  // in bytes

  // From HF_ENDPOINT, HF_HUB_OFFLINE and the first of HF_HUB_CACHE, HF_HOME, XDG_CACHE_HOME and HOME.
  static HubOptions from_environment();
};

// Whether the text has the form "owner/name".
bool is_hub_id(const std::string& text);

// The path of a Hugging Face repository's model.safetensors, in the cache that Python's clients use too. If it is not
// there yet it is downloaded, and enters the cache only once its size and SHA-256 are right.
std::filesystem::path fetch_weights(const std::string& hub_id,
                                    const HubOptions& options = HubOptions::from_environment());

// The file of that name if there is one, or else what `fetch_weights` gives.
std::filesystem::path locate_weights(const std::string& file_or_hub_id,
                                     const HubOptions& options = HubOptions::from_environment());

}  // namespace fovea
