#include "fovea/data/image/mask.h"

#include <algorithm>
#include <cstdlib>

namespace fovea {
namespace {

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

// Calls visit(y, x, length, colour) for each stretch of one colour in a row. Masks have few of them.
void for_each_stretch(const Image& image, const auto& visit) {
  const int channels = image.channels;
  for (int y = 0; y < image.height; ++y) {
    const uint8_t* const row_end = image.at(image.width, y);
    for (int x = 0, length = 0; x < image.width; x += length) {
      const uint8_t* const first = image.at(x, y);
      length = static_cast<int>(std::mismatch(first + channels, row_end, first).first - first) / channels;
      visit(y, x, length, Colour{first[0], first[channels / 2], first[channels - 1]});
    }
  }
}

int distance_to_nearest(const Colour& colour, const std::vector<Colour>& others) {
  int nearest = 255;
  for (const Colour& other : others) nearest = std::min(nearest, colour_distance(colour, other));
  return nearest;
}

// How far a pixel may be from a listed colour and still count as it. That is 0 unless compression or a soft brush has
// blended the labels, and then half the way to the nearest other label.
int label_tolerance(const Levels& file, const std::vector<Colour>& listed) {
  const ColourUses uses = count_colours(file.image);
  if (!file.lossy && uses.size() <= 256) return 0;
  const auto label_pixels = std::max<int64_t>(16, static_cast<int64_t>(file.image.area() / 500));
  int farthest = 0, nearest_label = 255;
  for (const auto& [colour, use] : uses) {
    const int distance = distance_to_nearest(colour, listed);
    farthest = std::max(farthest, distance);
    if (distance > kColourNoise && use.pixels >= label_pixels) nearest_label = std::min(nearest_label, distance);
  }
  constexpr int kRounding = 2;  // Even a flat JPEG comes back this far from its colour.
  return std::max(kRounding, std::min(farthest, nearest_label) / 2);
}

Image from_labels(const Levels& file, const MaskCoding& coding) {
  std::vector<Colour> listed = coding.colours;
  for (const uint8_t value : coding.values) {
    if (file.palette.empty()) listed.push_back({value, value, value});
    if (value < file.palette.size()) listed.push_back(file.palette[value]);
  }
  const int tolerance = label_tolerance(file, listed);
  Image mask(file.image.width, file.image.height, 1);
  for_each_stretch(file.image, [&](int y, int x, int length, const Colour& colour) {
    const bool is_listed = distance_to_nearest(colour, listed) <= tolerance;
    if (is_listed == (coding.kind == MaskCoding::Kind::kOnly)) std::fill_n(mask.at(x, y), length, 255);
  });
  return mask;
}

// Sets that were gathered from several tools have a few masks of 0 and 1, or of dark red, among their white ones.
bool is_stray_label_mask(const Levels& file, const Image& grey) {
  const uint8_t peak = std::ranges::max(grey.pixels);
  if (peak > kForegroundAbove || file.lossy) return false;
  const auto is_coloured = [](const auto& use) { return colourfulness(use.first) > kColourNoise; };
  return peak < kSmallLabelsBelow || std::ranges::any_of(count_colours(file.image), is_coloured);
}

}  // namespace

Levels read_mask_file(const std::filesystem::path& path) {
  Levels levels = read_levels(path);
  Image& image = levels.image;
  if (image.has_alpha()) {
    // Editors add an opaque alpha channel to ordinary masks; only one that hides something marks a cut-out.
    Image alpha = channel_of(image, image.channels - 1);
    if (std::ranges::min(alpha.pixels) <= kForegroundAbove) {
      if (const Image grey = to_grey(image); is_painted_mask(grey, alpha)) {
        for (size_t i = 0; i < grey.area(); ++i) alpha.pixels[i] = (alpha.pixels[i] * grey.pixels[i] + 127) / 255;
      }
      return {std::move(alpha)};
    }
  }
  if (std::ranges::none_of(levels.palette, colourfulness)) levels.palette.clear();
  image = image.channels < 3 ? to_grey(std::move(image)) : to_rgb(std::move(image));
  return levels;
}

Image foreground_of(const Levels& file, const MaskCoding& coding) {
  using enum MaskCoding::Kind;
  if (coding.kind == kAllBut || coding.kind == kOnly) return from_labels(file, coding);
  Image grey = to_grey(file.image);
  if (coding.kind == kLevels && is_stray_label_mask(file, grey)) return from_labels(file, {kAllBut, {Colour{}}});
  if (coding.kind == kInverted) {
    for (uint8_t& level : grey.pixels) level = 255 - level;
  }
  return grey;
}

Image read_mask(const std::filesystem::path& path) { return to_grey(read_mask_file(path).image); }

ColourUses count_colours(const Image& image) {
  const auto is_outline = [](const Colour& colour) { return colour == kWhite || colour == kVocOutline; };
  ColourUses uses;
  ColourUses::iterator left;
  for_each_stretch(image, [&](int y, int x, int length, const Colour& colour) {
    const auto here = uses.try_emplace(colour).first;
    here->second.pixels += length;
    here->second.border_pixels += y == 0 || y == image.height - 1 ? length : (x == 0) + (x + length == image.width);
    const uint8_t* const middle = image.at(x + length / 2, y);
    const auto goes_on_in = [&](int row) {
      return row < 0 || row == image.height ||
             std::equal(middle, middle + image.channels, image.at(x + length / 2, row));
    };
    if (length < 3 || !goes_on_in(y - 1) || !goes_on_in(y + 1)) here->second.thin_pixels += length;
    if (x > 0) {
      for (const auto& [side, other] : {std::pair(left, here), std::pair(here, left)}) {
        ++side->second.edges;
        side->second.outline_edges += is_outline(other->first);
      }
    }
    left = here;
  });
  return uses;
}

int colour_distance(const Colour& a, const Colour& b) {
  return std::max({std::abs(a[0] - b[0]), std::abs(a[1] - b[1]), std::abs(a[2] - b[2])});
}

int colourfulness(const Colour& colour) { return colour_distance(colour, {colour[1], colour[2], colour[0]}); }

}  // namespace fovea
