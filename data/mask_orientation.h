#pragma once

#include <string>

#include "fovea/data/data_set.h"

namespace fovea {

// A camera stores many photos on their side, with an EXIF tag that says how to turn them. Some labelling tools obey
// the tag and others do not. This finds the masks that were drawn on the stored pixels, and has them turned with their
// photos. `drawn_on` is the text of --masks-drawn-on. Pairs that cannot be decided become a problem of the set.
void orient_masks(DataSet& set, const std::string& drawn_on);

}  // namespace fovea
