#pragma once

#include "fovea/data/image/cutout.h"

namespace fovea {

// The photo's object as RGBA at the photo's size, with its edge moved onto the photo's own edge.
Image matte(const Photo& photo, const ObjectView& view, int threads);

}  // namespace fovea
