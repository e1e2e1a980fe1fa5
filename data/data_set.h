#pragma once

#include <memory>

#include "fovea/data/image/mask.h"
#include "fovea/data/layout.h"

namespace fovea {

// A photo and its mask. A pair knows how its mask is read, so pairs of different sets may be mixed.
// Paths are kept as strings, which take a fraction of the memory of std::filesystem::path.
struct Pair {
  std::string name;   // The photo's stem, or the mask's if there is no photo.
  std::string image;  // Empty in a set of masks alone.
  std::string mask;
  std::shared_ptr<const MaskCoding> coding = std::make_shared<MaskCoding>();
  int mask_orientation = 1;  // The photo's EXIF orientation, if the mask must be turned by it too.
};

// The pair's mask as one channel, upright, with 255 for the foreground.
Image read_mask(const Pair& pair);

// The lists of text have a line for each entry.
struct DataSet {
  std::string name;
  std::vector<Pair> pairs;            // In the order of their files' stems.
  std::vector<std::string> unpaired;  // Files that lack a partner or share a stem. They make the set unfit for any use.
  std::vector<std::string> problems;  // Whatever else does so.
  std::vector<std::string> doubts;    // What the user must settle before training on it. It can still be scored.
  std::vector<std::string> notes;     // What the user should be told.
};

// Pairs photos with masks by stem, and decides how the masks are read. It fails only if the files cannot be found.
// Other faults go into the set's lists, so that check_data_set reports them together with the unreadable files.
DataSet scan_data_set(const std::filesystem::path& folder, const DataLayout& layout = {},
                      Photos photos = Photos::kNeeded);

// Scans the sets that `layout` was given for, and gives them names that differ. Each part of the layout applies to
// the sets that need it, and must suit at least one.
std::vector<DataSet> scan_data_sets(const Paths& folders, const DataLayout& layout, Photos photos = Photos::kNeeded);

// Scans the sets on which a training run is scored. `layout` was given for the training set, so it may suit none of
// them. Their doubts become notes.
std::vector<DataSet> scan_test_sets(const Paths& folders, const DataLayout& layout);

// The name under which the pairs held out of training are scored. No scanned set gets it.
constexpr const char* kHeldOut = "(held out)";

// Fails if the set has problems or unpaired files. Of the latter it lists the first twenty, and counts the rest.
void require_no_problems(const DataSet& set);

// Gives what `read` returns. If that fails, it gives an empty image and adds the error's message to `errors`.
Image try_read(const std::function<Image()>& read, std::vector<std::string>& errors);

// A few empty masks are usual, but the user should know how many there are.
std::string empty_masks_note(const std::string& set, size_t empty, size_t all);

// Such as "12 pairs, names 40dbf604, files 83e80d61". It changes with the pairs' names, the files' bytes and the way in
// which the masks are read. It does not depend on where the set lies, nor on any decoder.
std::string fingerprint(const DataSet& set);

// Called from several threads with each readable pair.
using PairVisitor = std::function<void(size_t index, const Image& rgb, const Image& mask)>;

// Reads every file, and fails with all the problems and doubts together. Odd sizes and empty masks are added to
// `notes`.
void check_data_set(DataSet& set, const PairVisitor& visit = {});

}  // namespace fovea
