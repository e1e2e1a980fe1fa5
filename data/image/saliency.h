#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "fovea/data/image/image_file.h"

namespace fovea {

// A network's [size, size] logits as an 8-bit map of width x height: resized bilinearly with half-pixel centres, then
// the sigmoid, rounded. It is never stretched, so a photo with nothing salient gives a dark map. Fails on a logit that
// is not finite.
Image saliency_map(std::span<const float> logits, int size, int width, int height);

// The photo with the map as straight alpha (RGBA), or laid over a background colour (RGB). What was transparent in the
// photo stays so.
Image cut_out(const Photo& photo, const Image& map, const std::optional<Colour>& background = {});

// "#rrggbb", "rrggbb", "r,g,b", "white" or "black".
Colour parse_colour(std::string_view text);

}  // namespace fovea
