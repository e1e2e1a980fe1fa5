#include "fovea/data/listing.h"

#include <set>
#include <tuple>

#include "fovea/base/error.h"
#include "fovea/base/text.h"
#include "fovea/data/image/image_file.h"

namespace fovea {
namespace {

namespace fs = std::filesystem;

bool is_hidden(const fs::path& path) { return path.filename().string().starts_with('.'); }

// The endings that all the stems share, from the empty one to the longest. Cutting a number would pair 1 with 10.
std::vector<std::string> shared_endings(const std::vector<std::string>& stems) {
  std::vector<std::string> endings = {""};
  for (size_t length = 1; !stems.empty() && length < stems[0].size(); ++length) {
    const std::string ending = stems[0].substr(stems[0].size() - length);
    const auto carries_it = [&](const std::string& stem) { return stem.size() > length && stem.ends_with(ending); };
    if (!std::ranges::all_of(stems, carries_it)) break;
    if (ending[0] < '0' || ending[0] > '9') endings.push_back(ending);
  }
  return endings;
}

const ImageFile* find_stem(std::span<const ImageFile> files, const std::string& stem) {
  const auto found = std::ranges::lower_bound(files, stem, {}, &ImageFile::stem);
  return found != files.end() && found->stem == stem ? &*found : nullptr;
}

void sort_by_stem(std::vector<ImageFile>& files) {
  std::ranges::sort(files, {}, [](const ImageFile& file) { return std::tie(file.stem, file.path); });
}

}  // namespace

std::vector<ImageFile> list_images(const fs::path& folder) {
  std::error_code error;
  fs::directory_iterator entries(folder, error);
  if (error) fail("cannot read the folder {}: {}", folder.string(), error.message());
  std::vector<ImageFile> files;
  for (const fs::directory_entry& entry : entries) {
    const fs::path& path = entry;
    if (!is_hidden(path) && has_image_extension(path) && !entry.is_directory(error))
      files.push_back({path.stem(), path});
  }
  sort_by_stem(files);
  return files;
}

std::vector<std::string> subfolders(const fs::path& root) {
  std::vector<std::string> found;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(root, ignored)) {
    if (entry.is_directory(ignored) && !is_hidden(entry)) found.push_back(entry.path());
  }
  std::ranges::sort(found);
  return found;
}

void keep_one_per_stem(std::vector<ImageFile>& files, std::vector<std::string>& problems) {
  sort_by_stem(files);
  const auto same_stem = [](const ImageFile& a, const ImageFile& b) { return a.stem == b.stem; };
  for (size_t i = 1; i < files.size(); ++i) {
    if (same_stem(files[i - 1], files[i])) {
      problems.push_back(fmt::format("{} and {}: two files for one stem", files[i - 1].path, files[i].path));
    }
  }
  files.erase(std::unique(files.begin(), files.end(), same_stem), files.end());
}

std::vector<const ImageFile*> match_stems(const std::vector<std::string>& stems, std::span<const ImageFile> files) {
  const auto starts_a_word = [](const std::string& ending) { return ending.find_first_of("_-. ") == 0; };
  const std::vector<std::string> file_endings = shared_endings(stems_of(files));
  std::vector<const ImageFile*> matches(stems.size());
  for (const std::string& cut : shared_endings(stems)) {
    for (const std::string& added : file_endings) {
      // Two endings must both be whole words, or cat.jpg would be paired with car.png.
      if (!cut.empty() && !added.empty() && !(starts_a_word(cut) && starts_a_word(added))) continue;
      std::ranges::transform(stems, matches.begin(), [&](const std::string& stem) {
        return find_stem(files, stem.substr(0, stem.size() - cut.size()) + added);
      });
      if (std::ranges::any_of(matches, std::identity())) return matches;
    }
  }
  return matches;
}

std::string folder_name(const fs::path& folder) {
  return (fs::absolute(folder / ".")).lexically_normal().parent_path().filename();
}

std::vector<std::string> distinct_names(std::span<const fs::path> folders, const std::string& avoided) {
  for (const char* level : {".", ".."}) {
    auto names = mapped(folders, [&](const fs::path& folder) { return folder_name(folder / level); });
    const std::set<std::string> distinct(names.begin(), names.end());
    if (distinct.size() == names.size() && !distinct.contains(avoided)) return names;
  }
  return {folders.begin(), folders.end()};
}

}  // namespace fovea
