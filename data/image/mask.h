#pragma once

#include <map>

#include "fovea/data/image/image_file.h"

namespace fovea {

// For scoring, foreground is every level above this.
constexpr uint8_t kForegroundAbove = 128;

// Grey values below this are class numbers, which nobody would use as levels of grey.
constexpr uint8_t kSmallLabelsBelow = 8;

// Compression moves a colour's channels by up to about this much.
constexpr int kColourNoise = 24;

// The colours in which VOC and the sets made like it draw an outline that belongs to no class.
constexpr Colour kWhite = {255, 255, 255}, kVocOutline = {224, 224, 192};

// How the masks of a data set mark the foreground. One mask cannot tell, since it may rightly be empty.
struct MaskCoding {
  enum class Kind {
    kLevels,    // White on black, with soft edges or graded levels.
    kInverted,  // The same in black on white.
    kAllBut,    // Labels: the listed ones are background, and all others foreground.
    kOnly,      // Labels: the listed ones are foreground.
  };
  Kind kind = Kind::kLevels;
  std::vector<Colour> colours;
  std::vector<uint8_t> values;  // Grey values or, in a PNG with a palette of colours, positions in the palette.
};

// A mask as it was drawn: grey or RGB. A cut-out is grey, and holds its alpha. A palette of greys counts as none.
Levels read_mask_file(const std::filesystem::path& path);

// One channel, with 255 for the foreground. Labels give only 0 and 255.
Image foreground_of(const Levels& file, const MaskCoding& coding);

// The grey levels of a saliency map, or of a mask that is white on black. A cut-out gives its alpha.
Image read_mask(const std::filesystem::path& path);

// Where one colour lies in a mask. An edge is a place where a row passes between this colour and another.
struct ColourUse {
  int64_t pixels = 0;
  int64_t border_pixels = 0;
  int64_t thin_pixels = 0;  // In a line or a speck, as soft edges and noise are, rather than in a region.
  int64_t edges = 0;
  int64_t outline_edges = 0;  // Those with kWhite or kVocOutline on the other side.
};
using ColourUses = std::map<Colour, ColourUse>;

ColourUses count_colours(const Image& image);

// The largest difference in any channel.
int colour_distance(const Colour& a, const Colour& b);

// How far a colour is from being a grey.
int colourfulness(const Colour& colour);

}  // namespace fovea
