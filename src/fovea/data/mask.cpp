#include "fovea/data/mask.h"

#include <algorithm>

#include "fovea/data/image_file.h"

namespace fovea {
namespace {

Image from_labels(Levels levels) {
  const Image rgb = to_rgb(std::move(levels.image));
  Image mask(rgb.width, rgb.height, 1);
  for (size_t i = 0; i < mask.area(); ++i) {
    mask.pixels[i] = std::max({rgb.pixels[3 * i], rgb.pixels[3 * i + 1], rgb.pixels[3 * i + 2]});
  }
  // Compression noise is not zero either, so a JPEG is cut halfway up.
  const int floor = levels.lossy ? *std::max_element(mask.pixels.begin(), mask.pixels.end()) / 2 : 0;
  for (uint8_t& level : mask.pixels) level = level > floor ? 255 : 0;
  return mask;
}

}  // namespace

Image read_mask(const std::filesystem::path& path, MaskCoding coding) {
  Levels levels = read_levels(path);
  if (levels.image.has_alpha()) {
    // Editors add an opaque alpha channel to ordinary masks; only one that hides something marks a cut-out.
    Image alpha = channel_of(levels.image, levels.image.channels - 1);
    if (*std::min_element(alpha.pixels.begin(), alpha.pixels.end()) <= kForegroundAbove) {
      if (coding == MaskCoding::kLevels) return alpha;
      levels.image = std::move(alpha);
    }
  }
  return coding == MaskCoding::kLabels ? from_labels(std::move(levels)) : to_grey(std::move(levels.image));
}

}  // namespace fovea
