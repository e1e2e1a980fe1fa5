#pragma once

#include <string>
#include <vector>

#include "fovea/data/data_set.h"

namespace fovea {

// Decides, from the masks of each whole set, which of their values or colours are foreground, and gives its pairs that
// coding. A set's notes say what was decided, and its problems or doubts what could not be. docs/data.md has the rules.
//
// `foreground` is the text of --foreground, or empty. It spares the sets that are plainly white on black, so that a set
// of one's own can stand beside DUTS. If it would spare them all and it `must_apply`, it spares none.
void choose_mask_codings(std::vector<DataSet>& sets, const std::string& foreground, bool must_apply);

}  // namespace fovea
