#include "fovea/data/layout.h"

#include "fovea/base/text.h"

namespace fovea {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

// A usual name, alone or after a prefix as in DUTS-TR-Image.
bool is_named(const std::string& name, const Names& usual_names) {
  const std::string lower = lower_case(name);
  return std::ranges::any_of(usual_names, [&](const std::string& usual) {
    return lower == usual || lower.ends_with("-" + usual) || lower.ends_with("_" + usual);
  });
}

struct FolderKind {
  const char* flag;
  Names names;
  Names last_resorts;  // These count only where no folder has one of `names`.

  bool has(const fs::path& folder) const {
    return is_named(folder_name(folder), names) || is_named(folder_name(folder), last_resorts);
  }
};

FolderKind photo_folders() { return {"images", {"images", "image", "imgs", "img"}, {"im", "jpegimages", "photos"}}; }

FolderKind mask_folders() {
  return {"masks",
          {"masks", "mask", "gt", "gts", "ground_truth", "groundtruth", "pixelwisegt-new-png"},
          {"segmentationclass", "labels", "label", "annotations"}};
}

std::string folders_text(const fs::path& root) {
  const Names inside = subfolders(root);
  return inside.empty() ? "" : ". The folders in it are:" + indented_lines(inside);
}

// Empty if there is none. Several are an error only if the folder is `needed`.
fs::path find_folder(const fs::path& root, const fs::path& given, const FolderKind& kind, bool needed) {
  if (!given.empty()) return fs::is_directory(root / given) ? root / given : given;
  for (const Names& names : {kind.names, kind.last_resorts}) {
    Names found = subfolders(root);
    std::erase_if(found, [&](const std::string& folder) { return !is_named(folder_name(folder), names); });
    if (found.size() == 1) return found[0];
    if (!found.empty() && needed) {
      fail("{0} has several folders of {1}; choose one with --{1}:{2}", root.string(), kind.flag,
           indented_lines(found));
    }
  }
  return {};
}

std::vector<ImageFile> list_side(const fs::path& folder) {
  std::vector<ImageFile> files = list_images(folder);
  if (files.empty()) fail("{} holds no images{}", folder.string(), folders_text(folder));
  return files;
}

// As in YOLO's layout, with images/train and labels/train.
void require_no_splits(const fs::path& photos, const fs::path& masks) {
  for (const std::string& split : subfolders(photos)) {
    const fs::path its_masks = masks / folder_name(split);
    if (!fs::is_directory(its_masks) || !list_images(masks).empty()) continue;
    fail("{0} is split into folders. Give one as the data set, such as {1}, or give --images {1} --masks {2}{3}",
         photos.string(), split, its_masks.string(), folders_text(photos));
  }
}

// In a folder of both, masks are named like a_mask.png or else are the only PNG files.
std::optional<SetFiles> split_folder(const fs::path& folder) {
  const std::vector<ImageFile> files = list_images(folder);
  for (const bool by_name : {true, false}) {
    SetFiles set;
    for (const ImageFile& file : files) {
      const bool is_mask = by_name ? is_named(file.stem, {"mask", "gt", "label", "seg", "segmentation", "matte"})
                                   : lower_case(file.path).ends_with(".png");
      (is_mask ? set.masks : set.photos).push_back(file);
    }
    const std::vector<const ImageFile*> masks = match_stems(stems_of(set.photos), set.masks);
    const size_t pairs = masks.size() - std::ranges::count(masks, nullptr);
    if (4 * pairs > files.size()) return set;  // Most of the files are in a pair.
  }
  return {};
}

// Looks in `root` and, if it holds no images, in the folders inside it, as with Roboflow's train/.
std::optional<SetFiles> find_shared_folder(const fs::path& root) {
  if (!list_images(root).empty()) return split_folder(root);
  Names found = subfolders(root);
  std::erase_if(found, [](const std::string& folder) { return !split_folder(folder); });
  if (found.size() > 1) fail("{} holds several data sets; name one:{}", root.string(), indented_lines(found));
  return found.empty() ? std::nullopt : split_folder(found[0]);
}

}  // namespace

Settings DataLayout::settings() {
  return {
      {"images", &images, "DIR", "A data set's folder of photos, if it has none of the usual names"},
      {"masks", &masks, "DIR", "A data set's folder of masks, if it has none of the usual names"},
      {"foreground", &foreground, "LABELS",
       "What marks the object in masks: white, black, or values and colours such as 1,3-5,#ff8000"},
      {"masks-drawn-on", &masks_drawn_on, "auto|upright|stored",
       "Whether masks fit their photos after the turn that EXIF asks for, or before it"},
  };
}

SetFiles find_set_files(const fs::path& folder, const DataLayout& layout, Photos photos) {
  const bool needs_photos = photos == Photos::kNeeded;
  if (!folder.empty() && !fs::is_directory(folder)) fail("the data folder {} does not exist", folder.string());
  const fs::path photo_folder = find_folder(folder, layout.images, photo_folders(), needs_photos);
  const fs::path mask_folder = find_folder(folder, layout.masks, mask_folders(), true);
  const fs::path either = mask_folder.empty() ? photo_folder : mask_folder;
  const fs::path root = folder.empty() ? fs::absolute(either / "..") : folder;

  // One split of a set, given as set/images/val, has its masks in set/labels/val.
  if (const fs::path above = fs::absolute(folder / "..").lexically_normal();
      either.empty() && photo_folders().has(above)) {
    const fs::path masks = find_folder((above / "..").lexically_normal(), {}, mask_folders(), false);
    if (!masks.empty() && fs::is_directory(masks / folder_name(folder)))
      return {root, list_side(folder), list_side(masks / folder_name(folder))};
  }
  std::error_code ignored;
  if (!photo_folder.empty() && !mask_folder.empty() && !fs::equivalent(photo_folder, mask_folder, ignored)) {
    require_no_splits(photo_folder, mask_folder);
    return {root, needs_photos ? list_side(photo_folder) : list_images(photo_folder), list_side(mask_folder)};
  }
  const std::optional<SetFiles> shared = find_shared_folder(either.empty() ? folder : either);
  if (shared) return {root, shared->photos, shared->masks};
  if (!needs_photos && !mask_folder.empty()) return {root, {}, list_side(mask_folder)};
  if (!needs_photos && !list_images(folder).empty()) {
    if (!mask_folders().has(folder)) return {root, {}, list_side(folder)};
    const fs::path above = (folder / "..").lexically_normal();
    const fs::path beside = find_folder(above, layout.images, photo_folders(), false);
    return {above, beside.empty() ? std::vector<ImageFile>() : list_images(beside), list_side(folder)};
  }
  if (!photo_folder.empty() && !mask_folder.empty()) {
    fail("in {}, masks cannot be told from photos: name them like a_mask.png, or move them", mask_folder.string());
  }
  fail(
      "{0} has no folder of {1}: a data set holds images/ and masks/, or DUTS's *-Image/ and *-Mask/; --{1} names "
      "another{2}",
      folder.string(), needs_photos && photo_folder.empty() ? "images" : "masks", folders_text(folder));
}

}  // namespace fovea
