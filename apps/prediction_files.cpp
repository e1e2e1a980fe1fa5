#include "fovea/apps/prediction_files.h"

#include <sys/stat.h>

#include <map>
#include <optional>
#include <set>

#include "fovea/base/error.h"
#include "fovea/base/text.h"
#include "fovea/data/image/image_file.h"
#include "fovea/data/listing.h"

namespace fovea {
namespace {

namespace fs = std::filesystem;

using FileIdentity = std::pair<dev_t, ino_t>;

// The same for all of a file's names, through links and on a disk that ignores letter case.
std::optional<FileIdentity> identity_of(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return {};
  return FileIdentity{status.st_dev, status.st_ino};
}

}  // namespace

std::vector<PredictionFile> list_predictions(std::span<const fs::path> inputs, const fs::path& out) {
  std::vector<ImageFile> photos;
  std::map<FileIdentity, std::string> originals;
  std::set<std::pair<FileIdentity, std::string>> seen;
  const auto add = [&](const ImageFile& photo) {
    if (const auto identity = identity_of(photo.path)) {
      if (!seen.emplace(*identity, photo.stem).second) return;  // Named twice, perhaps once through its folder.
      originals.emplace(*identity, photo.path);
    }
    photos.push_back(photo);
  };
  std::error_code ignored;
  for (const fs::path& input : inputs) {
    if (!fs::is_directory(input, ignored)) {
      add({input.stem(), input});
      continue;
    }
    const std::vector<ImageFile> listed = list_images(input);
    if (listed.empty()) fail("{} holds no JPEG, PNG, WebP or BMP files (subfolders are not searched)", input.string());
    for (const ImageFile& photo : listed) add(photo);
  }
  if (photos.empty()) fail("no photos were given");

  std::vector<std::string> problems;
  keep_one_per_stem(photos, problems);
  std::vector<PredictionFile> files;
  // A folder that is yet to be made may lead back to one that exists, as new/.. does.
  const fs::path resolved = fs::weakly_canonical(fs::absolute(out));
  for (ImageFile& photo : photos) {
    const std::string name = photo.stem + ".png";
    if (const auto identity = identity_of(resolved / name); identity && originals.contains(*identity)) {
      problems.push_back(fmt::format("{} would replace the input {}", (out / name).string(), originals[*identity]));
    } else if (fs::is_regular_file(resolved / name, ignored) && !fs::is_empty(resolved / name) &&
               !is_from_write_png(resolved / name)) {
      problems.push_back(
          fmt::format("{} would replace a picture that is no earlier prediction", (out / name).string()));
    }
    files.push_back({std::move(photo.path), out / name});
  }
  if (!problems.empty()) {
    fail("each photo needs an output of its own, so nothing was written; rename files or choose another --out:{}",
         indented_lines(problems));
  }
  return files;
}

}  // namespace fovea
