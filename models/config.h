#pragma once

#include "fovea/models/network.h"

namespace fovea {

// Says which network to build. The defaults are the papers', and a network ignores the settings that it has no use for.
struct ModelConfig {
  std::string model = "pasnet";  // a name in `networks()`
  std::string backbone;          // a name in `backbones()`; empty for the network's usual one

  // PASNet
  bool asfm = true;
  bool srm = true;
  bool dlrb = true;
  double drop_path = 0.1;

  // PAANet
  int order = 3;
  bool frozen = true;
  int stem_stride = 2;

  bool has_backbone() const;
  const BackboneInfo& backbone_info() const;
  // Fails with a message that names the setting and what it may be.
  void validate() const;

  bool operator==(const ModelConfig&) const = default;
};

struct NetworkInfo {
  std::string name;  // what --model takes
  std::function<std::unique_ptr<Network>(const ModulePath& root, const ModelConfig&)> make;
  std::string backbone;  // the one that it has unless --backbone names another; empty for a network without any
  int levels = 1;        // the fewest that it needs of a backbone
  std::map<std::string, std::string> defaults;  // of fovea-train's flags, where they differ from PASNet's recipe
};

// Every network that the executables and model files can name.
Registry<NetworkInfo>& networks();

// A `make` for a network whose constructor takes the path and the config.
template <typename SomeNetwork>
std::unique_ptr<Network> construct(const ModulePath& root, const ModelConfig& config) {
  return std::make_unique<SomeNetwork>(root, config);
}

constexpr int kMaxOrder = 16;
constexpr int kMaxImageSize = 8192;

// Fails unless `size` is a multiple of 32, naming the nearest two that are.
void validate_image_size(int64_t size);

// On the default device. The weights are random, and are not computed until they are read.
std::unique_ptr<Network> make_network(const ModelConfig& config, uint64_t seed = 0);

}  // namespace fovea
