#pragma once

#include <span>

#include "fovea/data/image/image.h"

namespace fovea {

// Both take one sample's features, [height, width, channels], and give a heat map in RGB.

// The mean over the channels, stretched to its own range and enlarged to about `side` pixels.
Image feature_picture(std::span<const float> features, int height, int width, int channels, int side = 256);

// The first `limit` channels in a grid, each stretched to its own range and about `side` pixels wide.
Image channel_grid(std::span<const float> features, int height, int width, int channels, int limit = 16,
                   int side = 128);

}  // namespace fovea
