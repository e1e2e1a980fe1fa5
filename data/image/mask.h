#pragma once

#include <filesystem>

#include "fovea/data/image/image.h"

namespace fovea {

// For scoring, foreground is every level above this.
constexpr uint8_t kForegroundAbove = 128;

// How the masks of a data set mark the foreground. One mask cannot tell, since it may rightly be empty.
enum class MaskCoding {
  kLevels,  // White on black, with soft edges or graded levels.
  kLabels,  // Anything but zero: 0 and 1, or dark red on black.
};

// A mask or a saliency map as one channel, 255 for the foreground. A cut-out gives its alpha.
Image read_mask(const std::filesystem::path& path, MaskCoding coding = MaskCoding::kLevels);

}  // namespace fovea
