#include "fovea/data/data_set.h"

#include <algorithm>
#include <atomic>

#include "fovea/base/error.h"
#include "fovea/base/text.h"
#include "fovea/data/findings.h"
#include "fovea/data/image/image_file.h"
#include "fovea/data/listing.h"
#include "fovea/data/workers.h"

namespace fovea {
namespace {

namespace fs = std::filesystem;

struct FolderKind {
  const char* flag;
  std::vector<std::string> names;

  // A usual name, alone or after a prefix as in DUTS-TR-Image.
  bool matches(const std::string& folder) const {
    const std::string name = lower_case(folder);
    return !name.starts_with('.') && std::any_of(names.begin(), names.end(), [&](const std::string& usual) {
      return name == usual || name.ends_with("-" + usual) || name.ends_with("_" + usual);
    });
  }
};

FolderKind photo_folders() { return {"images", {"images", "image", "imgs", "img"}}; }

FolderKind mask_folders() {
  return {"masks", {"masks", "mask", "gt", "gts", "ground_truth", "groundtruth", "pixelwisegt-new-png"}};
}

std::vector<std::string> folders_of_kind(const fs::path& root, const FolderKind& kind) {
  std::vector<std::string> found;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(root, ignored)) {
    if (entry.is_directory(ignored) && kind.matches(entry.path().filename())) found.push_back(entry.path());
  }
  std::sort(found.begin(), found.end());
  return found;
}

fs::path find_folder(const fs::path& root, const fs::path& given, const FolderKind& kind) {
  std::error_code ignored;
  if (!given.empty()) return fs::is_directory(root / given, ignored) ? root / given : given;
  if (!fs::is_directory(root, ignored)) fail("the data folder {} does not exist", root.string());
  const std::vector<std::string> found = folders_of_kind(root, kind);
  if (found.empty()) {
    fail(
        "{} has no folder of {}: a data set holds images/ and masks/, or DUTS's *-Image/ and *-Mask/; --{} names "
        "another",
        root.string(), kind.flag, kind.flag);
  }
  if (found.size() > 1) {
    fail("{} has several folders of {}; choose one with --{}:{}", root.string(), kind.flag, kind.flag,
         indented_lines(found));
  }
  return found.front();
}

// An ordinary set is known from its first masks, so only a set of labels is read whole.
void detect_coding(DataSet& set) {
  std::atomic<bool> bright = false, marked = false;
  const auto look_at = [&](size_t i) {
    if (bright) return;
    const auto peak = [&](MaskCoding coding) {
      const Image mask = read_mask(set.pairs[i].mask, coding);
      return *std::max_element(mask.pixels.begin(), mask.pixels.end());
    };
    try {
      if (peak(MaskCoding::kLevels) > kForegroundAbove) {
        bright = true;
      } else if (!marked && peak(MaskCoding::kLabels) > 0) {
        marked = true;
      }
    } catch (const Error&) {  // It is reported with the others when the set is checked or scored.
    }
  };
  for_each_task(set.pairs.size(), 0, look_at);
  if (bright || !marked) return;
  set.coding = MaskCoding::kLabels;
  set.notes.push_back(fmt::format("{}: no mask passes {}, so they are read as labels: non-zero is foreground", set.name,
                                  kForegroundAbove));
}

std::vector<ImageFile> list_side(const fs::path& folder, DataSet& set) {
  std::vector<ImageFile> files = list_images(folder);
  if (files.empty()) fail("{} holds no JPEG, PNG, WebP or BMP files", folder.string());
  keep_one_per_stem(files, set.problems);
  return files;
}

}  // namespace

DataSet scan_data_set(const fs::path& folder, const DataFolders& folders) {
  const fs::path photo_folder = find_folder(folder, folders.images, photo_folders());
  const fs::path mask_folder = find_folder(folder, folders.masks, mask_folders());
  DataSet set{.name = folder_name(folder.empty() ? fs::absolute(photo_folder / "..") : folder)};
  const std::vector<ImageFile> photos = list_side(photo_folder, set), masks = list_side(mask_folder, set);
  if (fs::equivalent(photo_folder, mask_folder))
    fail("photos and masks cannot share the folder {}", mask_folder.string());
  for (const ImageFile& photo : photos) {
    if (const ImageFile* mask = find_stem(masks, photo.stem)) {
      set.pairs.push_back({photo.stem, photo.path, mask->path});
    } else {
      set.problems.push_back(photo.path + ": a photo without a mask");
    }
  }
  for (const ImageFile& mask : masks) {
    if (find_stem(photos, mask.stem) == nullptr) set.problems.push_back(mask.path + ": a mask without a photo");
  }
  detect_coding(set);
  return set;
}

DataSet scan_masks(const fs::path& folder) {
  DataSet set{.name = folder_name(folder)};
  const std::vector<ImageFile> masks = list_side(folder, set);
  std::vector<ImageFile> photos;
  if (mask_folders().matches(set.name)) {
    const fs::path root = (folder / "..").lexically_normal();
    set.name = folder_name(root);
    const std::vector<std::string> beside = folders_of_kind(root, photo_folders());
    if (beside.size() == 1) photos = list_images(beside.front());
  }
  for (const ImageFile& mask : masks) {
    const ImageFile* photo = find_stem(photos, mask.stem);
    set.pairs.push_back({mask.stem, photo != nullptr ? photo->path : "", mask.path});
  }
  detect_coding(set);
  return set;
}

void require_no_problems(const DataSet& set) {
  if (set.problems.empty()) return;
  fail("the data set {} has {} and {}:{}", set.name, counted(set.pairs.size(), "pair"),
       counted(set.problems.size(), "problem"), indented_lines(set.problems));
}

std::string empty_masks_note(const std::string& set, size_t empty, size_t all) {
  return fmt::format("{}: no pixel passes {} in {} of {}", set, kForegroundAbove, empty, counted(all, "mask"));
}

void check_data_set(DataSet& set, int threads, const PairVisitor& visit) {
  Findings problems, notes;
  std::atomic<size_t> empty_masks = 0;
  for_each_task(set.pairs.size(), threads, [&](size_t i) {
    const Pair& pair = set.pairs[i];
    const Image rgb = problems.attempt(i, [&] { return to_rgb(read_image(pair.image)); });
    const Image mask = problems.attempt(i, [&] { return read_mask(pair.mask, set.coding); });
    if (rgb.empty() || mask.empty()) return;
    if (!rgb.same_size(mask)) {
      notes.add(i, fmt::format("{} is {} x {} but its mask is {} x {}: both are resized", pair.image, rgb.width,
                               rgb.height, mask.width, mask.height));
    }
    if (std::none_of(mask.pixels.begin(), mask.pixels.end(), [](uint8_t level) { return level > kForegroundAbove; }))
      ++empty_masks;
    if (visit) visit(i, rgb, mask);
  });
  problems.append_to(set.problems);
  notes.append_to(set.notes);
  if (empty_masks > 0) set.notes.push_back(empty_masks_note(set.name, empty_masks, set.pairs.size()));
  require_no_problems(set);
}

}  // namespace fovea
