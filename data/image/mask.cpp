#include "fovea/data/image/mask.h"

#include <algorithm>

#include "fovea/data/image/image_file.h"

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

// Whether the picture is nearly all visible, and what shows is black and white: a mask that an editor left with a few
// transparent pixels, as turning or erasing does.
bool is_painted_mask(const Image& grey, const Image& alpha) {
  size_t visible = 0, black = 0, white = 0;
  for (size_t i = 0; i < grey.area(); ++i) {
    if (alpha.pixels[i] <= kForegroundAbove) continue;
    ++visible;
    black += grey.pixels[i] < 16;
    white += grey.pixels[i] >= 240;
  }
  return visible > 0.8 * grey.area() && black > 0 && white > 0 && black + white > 0.9 * visible;
}

}  // namespace

Image read_mask(const std::filesystem::path& path, MaskCoding coding) {
  Levels levels = read_levels(path);
  if (levels.image.has_alpha()) {
    // Editors add an opaque alpha channel to ordinary masks; only one that hides something marks a cut-out.
    Image alpha = channel_of(levels.image, levels.image.channels - 1);
    if (*std::min_element(alpha.pixels.begin(), alpha.pixels.end()) <= kForegroundAbove) {
      if (const Image grey = to_grey(levels.image); is_painted_mask(grey, alpha)) {
        for (size_t i = 0; i < grey.area(); ++i) alpha.pixels[i] = (alpha.pixels[i] * grey.pixels[i] + 127) / 255;
      }
      if (coding == MaskCoding::kLevels) return alpha;
      levels.image = std::move(alpha);
    }
  }
  return coding == MaskCoding::kLabels ? from_labels(std::move(levels)) : to_grey(std::move(levels.image));
}

}  // namespace fovea
