#pragma once

#include <string>
#include <vector>

#include "fovea/models/network.h"

namespace fovea {

// A module's size, its parts included.
struct ModuleCount {
  std::string path;
  int64_t parameters = 0;
  int64_t trained_parameters = 0;
  int64_t multiply_adds = 0;            // of convolutions and linear layers, which is what papers count
  int64_t attention_multiply_adds = 0;  // of attention's own two products
};

// For one image of `size` x `size` and all supervised maps. The whole network comes first, with an empty path, then
// each module down to `depth` names in its path, in the order of building. Nothing is computed.
std::vector<ModuleCount> count_modules(const Network& network, int size, int depth = 1);

}  // namespace fovea
