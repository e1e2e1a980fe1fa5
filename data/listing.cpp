#include "fovea/data/listing.h"

#include <algorithm>
#include <array>
#include <set>
#include <tuple>

#include "fovea/base/error.h"
#include "fovea/base/text.h"

namespace fovea {
namespace {

namespace fs = std::filesystem;

bool named_as_image(const fs::path& path) {
  constexpr std::array kExtensions = {".jpg",  ".jpeg", ".jpe",  ".jfif", ".png",  ".webp", ".bmp",
                                      ".heic", ".heif", ".avif", ".tif",  ".tiff", ".gif"};
  if (path.filename().string().starts_with('.')) return false;
  return std::find(kExtensions.begin(), kExtensions.end(), lower_case(path.extension())) != kExtensions.end();
}

void sort_by_stem(std::vector<ImageFile>& files) {
  std::sort(files.begin(), files.end(),
            [](const ImageFile& a, const ImageFile& b) { return std::tie(a.stem, a.path) < std::tie(b.stem, b.path); });
}

}  // namespace

std::vector<ImageFile> list_images(const fs::path& folder) {
  std::error_code error;
  fs::directory_iterator entries(folder, error);
  if (error) fail("cannot read the folder {}: {}", folder.string(), error.message());
  std::vector<ImageFile> files;
  for (const fs::directory_entry& entry : entries) {
    if (named_as_image(entry.path()) && !entry.is_directory(error))
      files.push_back({entry.path().stem(), entry.path()});
  }
  sort_by_stem(files);
  return files;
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

const ImageFile* find_stem(std::span<const ImageFile> files, const std::string& stem) {
  const auto found =
      std::partition_point(files.begin(), files.end(), [&](const ImageFile& file) { return file.stem < stem; });
  return found != files.end() && found->stem == stem ? &*found : nullptr;
}

std::string folder_name(const fs::path& folder) {
  return (fs::absolute(folder / ".")).lexically_normal().parent_path().filename();
}

std::vector<std::string> distinct_names(std::span<const fs::path> folders, const std::string& avoided) {
  for (const char* level : {".", ".."}) {
    std::vector<std::string> names;
    for (const fs::path& folder : folders) names.push_back(folder_name(folder / level));
    std::set<std::string> seen = {avoided};
    if (std::all_of(names.begin(), names.end(), [&](const std::string& name) { return seen.insert(name).second; })) {
      return names;
    }
  }
  return {folders.begin(), folders.end()};
}

}  // namespace fovea
