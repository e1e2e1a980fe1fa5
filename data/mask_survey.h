#pragma once

#include "fovea/data/data_set.h"

// What a whole set shows about how its masks must be read. docs/data.md has the rules.

namespace fovea {

// Decides, from the masks of each whole set, which of their values or colours are foreground, and gives its pairs that
// coding. A set's notes say what was decided, and its problems or doubts what could not be.
//
// `foreground` is the text of --foreground, or empty. It skips the sets that are plainly white on black, so that a set
// of one's own can stand beside DUTS. With `must_apply`, it applies to all the sets if it would otherwise skip all.
void choose_mask_codings(std::vector<DataSet>& sets, const std::string& foreground, bool must_apply);

// A camera stores many photos on their side, with an EXIF tag that says how to turn them. Some labelling tools obey
// the tag and others do not. This finds the masks that were drawn on the stored pixels, and has them turned with their
// photos. `drawn_on` is the text of --masks-drawn-on. Pairs that cannot be decided become a problem of the set.
void orient_masks(DataSet& set, const std::string& drawn_on);

}  // namespace fovea
