#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "fovea/data/image/image.h"
#include "fovea/data/image/mask.h"

namespace fovea {

// Paths are kept as strings, which take a fraction of the memory of std::filesystem::path.
struct Pair {
  std::string name;   // The stem that the two files share.
  std::string image;  // Empty in a set of masks alone.
  std::string mask;
};

struct DataSet {
  std::string name;
  std::vector<Pair> pairs;  // Sorted by name.
  MaskCoding coding = MaskCoding::kLevels;
  std::vector<std::string> problems;  // What makes the set unfit for use, a line each.
  std::vector<std::string> notes;     // What the user should be told, a line each.
};

// Names of the two folders, where they are not among the usual ones. Each is looked for inside the set's folder first.
struct DataFolders {
  std::filesystem::path images;
  std::filesystem::path masks;
};

// Pairs photos with masks by stem. It fails only if the folders cannot be found: unpaired and doubled files go into
// `problems`, so that check_data_set reports them together with the unreadable ones.
DataSet scan_data_set(const std::filesystem::path& folder, const DataFolders& folders = {});

// A folder of masks, for scoring maps. Pairs get their photos if there is a folder of them beside it.
DataSet scan_masks(const std::filesystem::path& folder);

// Fails with every line of `problems` and the count of pairs, if there are any.
void require_no_problems(const DataSet& set);

// A few empty masks are usual. Many show a fault, such as labels of 0 and 1 among white masks.
std::string empty_masks_note(const std::string& set, size_t empty, size_t all);

// Called from several threads with each readable pair.
using PairVisitor = std::function<void(size_t index, const Image& rgb, const Image& mask)>;

// Reads every file, and fails with all the problems together. Odd sizes and empty masks are added to `notes`.
void check_data_set(DataSet& set, int threads = 0, const PairVisitor& visit = {});

}  // namespace fovea
