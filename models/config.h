#pragma once

#include <memory>
#include <string>

#include "fovea/models/network.h"

namespace fovea {

// One of the papers' networks. The defaults are the papers', and each network ignores the other's settings.
struct ModelConfig {
  std::string model = "pasnet";  // or "paanet"
  std::string backbone;          // empty for the paper's

  // PASNet
  bool asfm = true;
  bool srm = true;
  bool dlrb = true;
  double drop_path = 0.1;

  // PAANet
  int order = 3;
  bool frozen = true;
  int stem_stride = 2;

  const BackboneInfo& backbone_info() const;
  // Fails with a message that names the setting and what it may be.
  void validate() const;

  bool operator==(const ModelConfig&) const = default;
};

constexpr int kMaxOrder = 16;
constexpr int kMaxImageSize = 8192;

// Fails unless `size` is a multiple of 32, naming the nearest two that are.
void validate_image_size(int64_t size);

// On the default device. The weights are random, and are not computed until they are read.
std::unique_ptr<Network> make_network(const ModelConfig& config, uint64_t seed = 0);

}  // namespace fovea
