#pragma once

#include "fovea/base/settings.h"
#include "fovea/data/listing.h"

namespace fovea {

// What a user may have to say about a data set. Whatever is left empty is found out from the set's files.
struct DataLayout {
  // The two folders. Each is looked for inside the set's folder first.
  std::filesystem::path images;
  std::filesystem::path masks;
  std::string foreground;               // "white", "black", or a list such as "1,3-5,#ff8000".
  std::string masks_drawn_on = "auto";  // For photos that EXIF turns: "upright" or "stored".

  Settings settings();
};

// Scoring saliency maps needs only masks. Photos are then used if they are there.
enum class Photos { kNeeded, kOptional };

struct SetFiles {
  std::filesystem::path root;  // The folder that the set is named after.
  std::vector<ImageFile> photos;
  std::vector<ImageFile> masks;
};

// Lists a set's photos and masks, which lie in two folders or together in one. With Photos::kOptional, `folder` may
// also be the folder of masks itself. An error says what the folder holds and which flag would help.
SetFiles find_set_files(const std::filesystem::path& folder, const DataLayout& layout, Photos photos);

}  // namespace fovea
