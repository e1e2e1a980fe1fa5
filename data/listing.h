#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "fovea/base/lists.h"

namespace fovea {

struct ImageFile {
  std::string stem;
  std::string path;
};

// The files directly in a folder that are named as images, sorted by stem; hidden ones are left out. Formats that
// Fovea cannot read are listed too, so that they are reported and not passed over.
std::vector<ImageFile> list_images(const std::filesystem::path& folder);

// The paths of the folders directly in a folder, sorted; hidden ones are left out. Empty if it cannot be read.
std::vector<std::string> subfolders(const std::filesystem::path& root);

// Sorts by stem and keeps one file of each. Every other one is reported by a line in `problems`.
void keep_one_per_stem(std::vector<ImageFile>& files, std::vector<std::string>& problems);

inline std::vector<std::string> stems_of(std::span<const ImageFile> files) { return mapped(files, &ImageFile::stem); }

// For each stem its file in a sorted list, or null. If no stem is a file's, they may differ by an ending that all of
// one side carry, as a.jpg and a_mask.png do, or a_rgb.jpg and a_gt.png.
std::vector<const ImageFile*> match_stems(const std::vector<std::string>& stems, std::span<const ImageFile> files);

// The last part of the folder's full path, also for "." and "a/b/".
std::string folder_name(const std::filesystem::path& folder);

// A short name for each folder: its own, unless that is `avoided` or another folder's too, as with A/DUTS and B/DUTS.
std::vector<std::string> distinct_names(std::span<const std::filesystem::path> folders,
                                        const std::string& avoided = {});

}  // namespace fovea
