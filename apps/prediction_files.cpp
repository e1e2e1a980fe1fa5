#include "fovea/apps/prediction_files.h"

#include <sys/stat.h>

#include <set>

#include "fovea/base/settings.h"
#include "fovea/base/text.h"
#include "fovea/data/listing.h"

namespace fovea {
namespace {

namespace fs = std::filesystem;

using FileIdentity = std::optional<std::pair<dev_t, ino_t>>;

// The same for all of a file's names, through links and on a disk that ignores letter case.
FileIdentity identity_of(const fs::path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return {};
  return std::pair{status.st_dev, status.st_ino};
}

// An unreadable file counts as a photo, so that it is reported as one.
bool is_earlier_map(const fs::path& path) try {
  const Stamp stamp = read_stamp(path).value_or(Stamp());
  return !stamp.is_cut_out && !stamp.source.empty();
} catch (const Error&) {
  return false;
}

// Adds the photos in and below a folder, each with its path from the top folder as its stem. Folders in `avoided` are
// left out: the output folder, and those above this one, to which a link may lead back. Maps that an
// earlier command wrote into a subfolder are left out too.
void find_photos(const fs::path& folder, const fs::path& from_top, std::set<FileIdentity> avoided,
                 std::vector<ImageFile>& photos, std::vector<std::string>& passed_over) {
  avoided.insert(identity_of(folder));
  std::error_code error;
  const fs::directory_iterator entries(folder, error);
  if (error) photos.push_back({from_top / "", folder});
  for (const fs::path& path : entries) {
    const bool hidden = path.filename().string().starts_with('.');
    if (fs::is_directory(path, error)) {
      if (hidden || avoided.contains(identity_of(path))) continue;
      find_photos(path, from_top / path.filename(), avoided, photos, passed_over);
    } else if (!hidden && has_image_extension(path)) {
      if (from_top.empty() || !is_earlier_map(path)) photos.push_back({from_top / path.stem(), path});
    } else {
      passed_over.push_back(path);
    }
  }
}

// Why whatever is at an output's place must stay, or nothing.
std::string reason_to_keep(const fs::path& output, bool cut_outs) {
  std::error_code ignored;
  if (!fs::exists(fs::symlink_status(output, ignored)) || fs::is_directory(output)) return {};
  const bool is_file = fs::is_regular_file(output);
  if (is_file && fs::is_empty(output)) return {};
  const std::optional<Stamp> stamp = is_file ? read_stamp(output) : std::nullopt;
  if (!stamp) return "would replace a file that is no earlier prediction";
  return stamp->is_cut_out && !cut_outs ? "is a cut-out, and would be replaced by a map: is --cutout missing?" : "";
}

}  // namespace

PredictionFiles list_predictions(std::span<const fs::path> inputs, const Destination& destination) {
  const fs::path& out = destination.out;
  // A folder that is yet to be made may lead back to one that exists, as new/.. does.
  const fs::path resolved = fs::weakly_canonical(fs::absolute(out));
  const auto output_in = [&](const fs::path& folder, const ImageFile& photo) {
    return destination.extension.empty() ? folder : folder / (photo.stem + destination.extension);
  };
  PredictionFiles listed;
  std::vector<ImageFile> photos;
  for (const fs::path& input : inputs) {
    if (std::error_code ignored; input == kStandardStream || !fs::is_directory(input, ignored)) {
      photos.push_back({input == kStandardStream ? "stdin" : input.stem(), input});
      continue;
    }
    std::vector<ImageFile> found;
    find_photos(input, {}, {identity_of(resolved)}, found, listed.passed_over);
    // An earlier run may have written its outputs beside the photos.
    std::erase_if(found, [&](const ImageFile& photo) {
      return fs::is_regular_file(photo.path) && identity_of(photo.path) == identity_of(output_in(resolved, photo)) &&
             !read_stamp(photo.path).value_or(Stamp()).source.empty();
    });
    if (found.empty()) fail("{} holds no photos, nor do its subfolders", input.string());
    photos.insert(photos.end(), found.begin(), found.end());
  }
  if (photos.empty()) fail("no photos were given");

  std::map<FileIdentity, std::string> originals = {{identity_of(destination.background), destination.background}};
  std::set<std::pair<FileIdentity, std::string>> seen;
  std::erase_if(photos, [&](const ImageFile& photo) {
    const FileIdentity identity = identity_of(photo.path == kStandardStream ? "/dev/stdin" : photo.path);
    originals.emplace(identity, photo.path);
    return identity && !seen.emplace(identity, photo.stem).second;  // Named twice, perhaps once through its folder.
  });
  if (destination.extension.empty() && photos.size() > 1) {
    fail<UsageError>("--out {} takes one photo, and there are {}: name a folder", out.string(), photos.size());
  }

  std::vector<std::string> problems;
  keep_one_per_stem(photos, problems);
  const auto claim = [&](const fs::path& output, bool may_replace_cut_out) {
    const fs::path real = fs::weakly_canonical(fs::absolute(output).parent_path()) / output.filename();
    const FileIdentity identity = identity_of(real);
    const std::string reason = identity && originals.contains(identity)
                                   ? "would replace the input " + originals[identity]
                                   : reason_to_keep(real, may_replace_cut_out);
    if (!reason.empty() && output != kStandardStream) problems.push_back(output.string() + ' ' + reason);
    return output.string();
  };
  for (const ImageFile& photo : photos) {
    listed.files.push_back({photo.path, claim(output_in(out, photo), destination.cut_outs)});
    if (destination.features.empty()) continue;
    for (const char* kind : {"mean", "channels"}) {
      listed.files.back().features.push_back(claim(out / destination.features / kind / (photo.stem + ".png"), true));
    }
  }
  if (!problems.empty()) {
    fail("each photo needs an output of its own, so nothing was written; rename files or choose another --out:{}",
         indented_lines(problems));
  }
  return listed;
}

}  // namespace fovea
