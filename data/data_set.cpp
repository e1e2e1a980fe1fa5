#include "fovea/data/data_set.h"

#include <atomic>
#include <set>

#include "fovea/base/file.h"
#include "fovea/base/text.h"
#include "fovea/base/workers.h"
#include "fovea/data/mask_survey.h"

namespace fovea {
namespace {

namespace fs = std::filesystem;
using Lines = std::vector<std::string>;

// Keeps the first twenty lines, and counts the others as "and 5 more `what`".
Lines shortened(Lines lines, const std::string& what) {
  constexpr size_t kListed = 20;
  if (lines.size() <= kListed) return lines;
  lines[kListed] = fmt::format("and {} more {}", lines.size() - kListed, what);
  lines.resize(kListed + 1);
  return lines;
}

DataSet pair_files(SetFiles files, Photos photos) {
  DataSet set{.name = folder_name(files.root)};
  Lines harmless;
  Lines& about_photos = photos == Photos::kNeeded ? set.unpaired : harmless;
  keep_one_per_stem(files.photos, about_photos);
  keep_one_per_stem(files.masks, set.unpaired);
  const std::vector<const ImageFile*> masks = match_stems(stems_of(files.photos), files.masks);
  for (size_t i = 0; i < masks.size(); ++i) {
    const ImageFile& photo = files.photos[i];
    if (masks[i] == nullptr) about_photos.push_back(photo.path + ": a photo without a mask");
    if (masks[i] != nullptr) set.pairs.push_back({photo.stem, photo.path, masks[i]->path});
  }
  const std::set<const ImageFile*> paired(masks.begin(), masks.end());
  for (const ImageFile& mask : files.masks) {
    if (paired.contains(&mask)) continue;
    about_photos.push_back(mask.path + ": a mask without a photo");
    if (photos == Photos::kOptional) set.pairs.push_back({mask.stem, "", mask.path});
  }
  std::ranges::sort(set.pairs, {}, &Pair::name);
  return set;
}

bool is_folder_inside(const fs::path& set, const fs::path& name) {
  return name.is_relative() && !name.lexically_normal().string().starts_with("..") && fs::is_directory(set / name);
}

// A name is a key in checkpoints, so it must be valid UTF-8 and no other set's.
void name_apart(std::vector<DataSet>& sets, const Paths& folders) {
  std::set<std::string> taken;
  for (const DataSet& set : sets) taken.insert(set.name);
  const bool clash = taken.size() < sets.size();
  const std::vector<std::string> longer_names = distinct_names(folders);
  taken = {kHeldOut};
  for (size_t i = 0; i < sets.size(); ++i) {
    sets[i].name = printable(clash ? longer_names[i] : sets[i].name);
    while (!taken.insert(sets[i].name).second) sets[i].name += '+';
  }
}

// Scans each set with the parts of the layout that suit it. `given_for_them` says that it was given for these sets.
std::vector<DataSet> scan_each(const Paths& folders, const DataLayout& layout, Photos photos, bool given_for_them) {
  std::vector<DataSet> sets;
  for (const fs::path& folder : folders) {
    DataLayout own = layout;
    // A folder that is not inside this set may be the path of another set's.
    for (fs::path* name : {&own.images, &own.masks}) {
      if ((folders.size() > 1 || !given_for_them) && !is_folder_inside(folder, *name)) name->clear();
    }
    sets.push_back(pair_files(find_set_files(folder, own, photos), photos));
  }
  name_apart(sets, folders);
  choose_mask_codings(sets, layout.foreground, given_for_them);
  for (DataSet& set : sets) orient_masks(set, layout.masks_drawn_on);
  return sets;
}

}  // namespace

Image read_mask(const Pair& pair) {
  return turn_upright(foreground_of(read_mask_file(pair.mask), *pair.coding), pair.mask_orientation);
}

DataSet scan_data_set(const fs::path& folder, const DataLayout& layout, Photos photos) {
  return std::move(scan_each({folder}, layout, photos, true)[0]);
}

std::vector<DataSet> scan_data_sets(const Paths& folders, const DataLayout& layout, Photos photos) {
  // A set that lacks a named folder uses its usual one, so a mistyped name would go unnoticed.
  for (const fs::path& name : {layout.images, layout.masks}) {
    const auto holds = [&](const fs::path& set) { return is_folder_inside(set, name); };
    if (name.empty() || folders.size() < 2 || std::ranges::any_of(folders, holds)) continue;
    fail("none of the data sets has a folder named {}", name.string());
  }
  return scan_each(folders, layout, photos, true);
}

std::vector<DataSet> scan_test_sets(const Paths& folders, const DataLayout& layout) {
  std::vector<DataSet> sets = scan_each(folders, layout, Photos::kNeeded, false);
  for (DataSet& set : sets) append(set.notes, std::exchange(set.doubts, {}));
  return sets;
}

void require_no_problems(const DataSet& set) {
  const size_t count = set.unpaired.size() + set.problems.size();
  if (count == 0) return;
  fail("the data set {} has {} and {}:{}{}", set.name, counted(set.pairs.size(), "pair"), counted(count, "problem"),
       indented_lines(shortened(set.unpaired, "about unpaired files")), indented_lines(set.problems));
}

Image try_read(const std::function<Image()>& read, Lines& errors) try { return read(); } catch (const Error& error) {
  errors.emplace_back(error.what());
  return {};
}

std::string empty_masks_note(const std::string& set, size_t empty, size_t all) {
  return fmt::format("{}: no foreground in {} of {}", set, empty, counted(all, "mask"));
}

std::string fingerprint(const DataSet& set) {
  std::vector<uint32_t> files(set.pairs.size());
  for_each_task(set.pairs.size(), 0, [&](size_t i) {
    const Pair& pair = set.pairs[i];
    const std::vector<uint32_t> parts{file_checksum(pair.image), file_checksum(pair.mask),
                                      static_cast<uint32_t>(pair.mask_orientation),
                                      static_cast<uint32_t>(pair.coding->kind)};
    files[i] = checksum(pair.coding->values, checksum(pair.coding->colours, checksum(parts)));
  });
  uint32_t names = 0;
  for (const Pair& pair : set.pairs) names = checksum(pair.name + '\0', names);
  return fmt::format("{} pairs, names {:08x}, files {:08x}", set.pairs.size(), names, checksum(files));
}

void check_data_set(DataSet& set, const PairVisitor& visit) {
  std::vector<Lines> errors(set.pairs.size());
  Lines odd_sizes(set.pairs.size());
  std::atomic<size_t> empty_masks = 0;
  for_each_task(set.pairs.size(), 0, [&](size_t i) {
    const Pair& pair = set.pairs[i];
    const Image rgb = try_read([&] { return to_rgb(read_image(pair.image)); }, errors[i]);
    const Image mask = try_read([&] { return read_mask(pair); }, errors[i]);
    if (rgb.empty() || mask.empty()) return;
    if (!rgb.same_size(mask)) {
      odd_sizes[i] = fmt::format("{} is {} x {} but its mask is {} x {}: both are resized", pair.image, rgb.width,
                                 rgb.height, mask.width, mask.height);
    }
    if (std::ranges::none_of(mask.pixels, [](uint8_t level) { return level > kForegroundAbove; })) ++empty_masks;
    if (visit) visit(i, rgb, mask);
  });
  for (const Lines& lines : errors) append(set.problems, lines);
  append(set.problems, std::exchange(set.doubts, {}));
  std::erase(odd_sizes, "");
  append(set.notes, shortened(odd_sizes, fmt::format("pairs of {} differ in size", set.name)));
  if (empty_masks > 0) set.notes.push_back(empty_masks_note(set.name, empty_masks, set.pairs.size()));
  require_no_problems(set);
}

}  // namespace fovea
