#include "fovea/base/text.h"
#include "fovea/base/workers.h"
#include "fovea/data/mask_survey.h"

namespace fovea {
namespace {

enum class DrawnOn { kEither, kUnknown, kUpright, kStored };  // kEither: there is no turn to apply.

// Only a quarter turn of a photo that is not square shows in the shapes. With `exactly`, the sizes must match too.
DrawnOn judge_by_shape(const Pair& pair, int orientation, bool exactly) {
  if (orientation < 5) return DrawnOn::kUnknown;
  const Image photo = read_image(pair.image), mask = read_image(pair.mask);
  const int64_t agreement = int64_t{photo.width - photo.height} * (mask.width - mask.height);
  if (agreement == 0 || (exactly && photo.area() != mask.area())) return DrawnOn::kUnknown;
  return agreement > 0 ? DrawnOn::kUpright : DrawnOn::kStored;
}

}  // namespace

void orient_masks(DataSet& set, const std::string& drawn_on) {
  std::vector<int> orientations(set.pairs.size());
  std::vector<DrawnOn> findings(set.pairs.size(), DrawnOn::kEither);
  for_each_task(set.pairs.size(), 0, [&](size_t i) {
    const Pair& pair = set.pairs[i];
    try {
      orientations[i] = pair.image.empty() ? 1 : stored_orientation(pair.image);
      if (orientations[i] == 1 || stored_orientation(pair.mask) != 1) return;  // A mask with its own tag obeys that.
      findings[i] = judge_by_shape(pair, orientations[i], drawn_on != "auto");
    } catch (const Error&) {  // It is reported with the others when the set is checked or scored.
    }
  });
  const auto count = [&](DrawnOn finding) { return std::ranges::count(findings, finding); };

  // One tool made the set, so the pairs that cannot tell follow those that can. The flag comes second, since it may
  // have been given for another set.
  const bool shapes_decide = (count(DrawnOn::kStored) > 0) != (count(DrawnOn::kUpright) > 0);
  if (shapes_decide || drawn_on != "auto") {
    const bool stored = shapes_decide ? count(DrawnOn::kStored) > 0 : drawn_on == "stored";
    std::ranges::replace(findings, DrawnOn::kUnknown, stored ? DrawnOn::kStored : DrawnOn::kUpright);
  }
  if (const auto unknown = std::ranges::find(findings, DrawnOn::kUnknown); unknown != findings.end()) {
    set.problems.push_back(fmt::format(
        "EXIF turns {}, such as {}, whose masks may have been drawn before or after that turn. Say which with "
        "--masks-drawn-on stored or --masks-drawn-on upright",
        counted(count(DrawnOn::kUnknown), "photo"), set.pairs[unknown - findings.begin()].image));
  }
  for (size_t i = 0; i < findings.size(); ++i) {
    if (findings[i] == DrawnOn::kStored) set.pairs[i].mask_orientation = orientations[i];
  }
  if (count(DrawnOn::kStored) == 0) return;
  set.notes.push_back(
      fmt::format("{}: {} turned as EXIF turns the photo", set.name, counted(count(DrawnOn::kStored), "mask")));
}

}  // namespace fovea
