#pragma once

#include <cstdint>
#include <filesystem>

#include "fovea/data/image/image.h"

namespace fovea {

struct SyntheticPair {
  Image rgb;
  Image mask;
};

// One or two shapes with sharp outlines on a textured, blotched background, about `size` pixels a side. Shapes and
// backgrounds draw on the same colours, so that no pixel's colour tells which it belongs to.
SyntheticPair synthetic_pair(uint64_t seed, int index, int size);

struct SyntheticOptions {
  int count = 256;
  int size = 96;
  uint64_t seed = 0;  // Give a training set and a test set different seeds.
};

// Writes folder/images/*.jpg and folder/masks/*.png. It refuses to replace a file with other contents.
void write_synthetic_set(const std::filesystem::path& folder, const SyntheticOptions& options = {});

}  // namespace fovea
