#include "fovea/data/mask_survey.h"

#include <regex>

#include "fovea/base/text.h"
#include "fovea/base/workers.h"

namespace fovea {
namespace {

using enum MaskCoding::Kind;

constexpr size_t kSampledMasks = 48;  // Enough to know an ordinary set, which is then not read any further.
constexpr size_t kExactColours = 64;  // A mask's rarer colours are rounded, so that noisy masks take little memory.
constexpr Colour kBlack = {0, 0, 0};
constexpr int kDark = 31;  // No further than this from black.

using Masks = std::vector<ColourUses>;

// What the masks say about themselves. The texts are for the set's lists of the same names.
struct Verdict {
  MaskCoding coding;
  std::string note, doubt, problem;
  std::string contents;  // The commonest values, for the user to choose from.

  bool ordinary() const { return coding.kind == kLevels && note.empty() && doubt.empty() && problem.empty(); }
};

std::vector<std::pair<Colour, ColourUse>> commonest_first(const ColourUses& uses) {
  std::vector<std::pair<Colour, ColourUse>> ranked(uses.begin(), uses.end());
  std::ranges::stable_sort(ranked, std::greater(), [](const auto& entry) { return entry.second.pixels; });
  return ranked;
}

void operator+=(ColourUse& sum, const ColourUse& use) {
  sum.pixels += use.pixels;
  sum.border_pixels += use.border_pixels;
  sum.thin_pixels += use.thin_pixels;
  sum.edges += use.edges;
  sum.outline_edges += use.outline_edges;
}

// The sum over the colours that `wanted(colour, use)` accepts.
ColourUse total(const ColourUses& uses, const auto& wanted) {
  ColourUse sum;
  for (const auto& [colour, use] : uses) sum += wanted(colour, use) ? use : ColourUse();
  return sum;
}

ColourUse total_near(const ColourUses& uses, const Colour& centre, int distance = 0) {
  return total(uses, [&](const Colour& colour, auto&) { return colour_distance(colour, centre) <= distance; });
}

ColourUse total(const ColourUses& uses) { return total_near(uses, kBlack, 255); }

bool is_all_near_black(const ColourUses& uses, int distance) {
  return std::ranges::all_of(uses, [&](const auto& use) { return colour_distance(use.first, kBlack) <= distance; });
}

int64_t lit_pixels(const ColourUses& uses) { return total(uses).pixels - total_near(uses, kBlack, kDark).pixels; }

// Whether a colour mostly lies in regions, as a class or a graded level does, and not in lines, as a soft edge does.
bool fills_regions(const ColourUse& use) { return 2 * use.thin_pixels <= use.pixels; }

std::string label_text(const Colour& colour) {
  if (colourfulness(colour) == 0) return std::to_string(colour[0]);
  return fmt::format("#{:02x}{:02x}{:02x}", colour[0], colour[1], colour[2]);
}

// "the masks hold 0 (81%), 1 (19%)"
std::string contents_text(const ColourUses& uses) {
  constexpr size_t kShown = 6;
  const auto all = static_cast<double>(total(uses).pixels);
  std::string text;
  const auto ranked = commonest_first(uses);
  for (const auto& [colour, use] : std::span(ranked).first(std::min(kShown, ranked.size()))) {
    text += fmt::format("{}{} ({:.0f}%)", text.empty() ? "" : ", ", label_text(colour), 100 * use.pixels / all);
  }
  return fmt::format("the masks hold {}{}", text, uses.size() > kShown ? " and more" : "");
}

// An unreadable file gives an empty image here. It is reported when the set is checked or scored.
Image read_or_skip(const std::function<Image()>& read) {
  std::vector<std::string> ignored;
  return try_read(read, ignored);
}

// The colours of `count` masks, evenly spread through the set.
Masks survey(const std::vector<Pair>& pairs, size_t count) {
  Masks masks(count);
  for_each_task(count, 0, [&](size_t i) {
    const Image image = read_or_skip([&] { return read_mask_file(pairs[i * pairs.size() / count].mask).image; });
    for (auto [colour, use] : commonest_first(count_colours(image))) {
      if (masks[i].size() >= kExactColours) {
        for (uint8_t& channel : colour) channel = channel / 64 * 64 + 32;
        use.thin_pixels = use.pixels;
      }
      masks[i][colour] += use;
    }
  });
  std::erase_if(masks, [](const ColourUses& mask) { return mask.empty(); });
  return masks;
}

ColourUses pooled(const Masks& masks) {
  ColourUses all;
  for (const ColourUses& mask : masks) {
    for (auto [colour, use] : mask) {
      if (mask.size() == 1 && colour != kBlack) use.border_pixels = 0;  // A full mask shows no background.
      all[colour] += use;
    }
  }
  return all;
}

size_t count_masks(const Masks& masks, const auto& test) { return std::ranges::count_if(masks, test); }

// Whether most masks that hold the colour `outline` use it only to part their objects from the background.
bool is_outline(const Masks& masks, const Colour& background, const Colour& outline) {
  const size_t outlined = count_masks(masks, [&](const ColourUses& mask) {
    const ColourUse objects = total(mask, [&](const Colour& colour, const ColourUse& use) {
      return colour != background && colour_distance(colour, outline) > kColourNoise && fills_regions(use);
    });
    // Around a small object the outline may be the larger of the two, but then only class numbers are believed.
    const bool numbered = lit_pixels(mask) == total_near(mask, outline).pixels;
    return mask.contains(outline) && total_near(mask, background).outline_edges > 0 &&
           objects.outline_edges > 0.75 * objects.edges &&
           objects.pixels * (numbered ? 10 : 1) > mask.at(outline).pixels;
  });
  return 2 * outlined > count_masks(masks, [&](const ColourUses& mask) { return mask.contains(outline); });
}

// For grey masks that have a black background and reach white.
Verdict judge_levels(const Masks& masks, const ColourUses& all) {
  const auto is_number = [](const Colour& colour, const ColourUse& use) {
    return colour != kBlack && colour_distance(colour, kBlack) < kSmallLabelsBelow && fills_regions(use);
  };
  const size_t numbers_beside_white = count_masks(masks, [&](const ColourUses& mask) {
    return mask.size() <= kSmallLabelsBelow && mask.contains(kBlack) && mask.contains(kWhite) &&
           10 * total(mask, is_number).pixels > mask.at(kWhite).pixels;
  });
  if (4 * numbers_beside_white > masks.size()) return {.problem = "255 may be a class, or mark what has no class"};

  if (2 * total_near(all, kBlack, kDark).border_pixels < total(all).border_pixels) {
    return {.doubt = "their borders are more white than black. Say which is the object: --foreground white or black"};
  }

  const size_t numbered =
      count_masks(masks, [](auto& mask) { return mask.size() > 1 && is_all_near_black(mask, kSmallLabelsBelow - 1); });
  if (numbered > 0) {
    return {.note = fmt::format("in {} with no value above {}, all but 0 is foreground; the others are white on black",
                                counted(numbered, "mask"), kSmallLabelsBelow - 1)};
  }

  const int64_t lit = lit_pixels(all);
  std::vector<int> greys;
  for (const auto& [colour, use] : all) {
    if (colour[0] > kDark && colour[0] < 255 - kDark && fills_regions(use) && 50 * use.pixels > lit)
      greys.push_back(colour[0]);
  }
  if (greys.empty() || greys.front() > kForegroundAbove) return {};
  if (greys.size() <= 2) {
    return {.doubt = "their few greys may be classes (--foreground 1-255) or graded levels (--foreground white)"};
  }
  return {.note = "the masks are read as graded levels; if each grey is a class, give --foreground 1-255"};
}

Verdict judge(const Masks& masks) {
  const ColourUses all = pooled(masks);
  const int64_t border = total(all).border_pixels;
  if (is_all_near_black(all, 0)) return {};
  // The background is what fills the borders. Black gets the benefit of the doubt, for objects that fill the frame.
  const bool on_black = 3 * total_near(all, kBlack).border_pixels >= border;
  const auto at_border = [](const auto& entry) { return entry.second.border_pixels; };
  const Colour background = on_black ? kBlack : std::ranges::max_element(all, {}, at_border)->first;
  const auto labels = [&](std::vector<Colour> not_foreground, const std::string& outline = "") -> Verdict {
    return {{kAllBut, std::move(not_foreground)},
            fmt::format("the masks are read as labels: all but the background ({}){} is foreground",
                        label_text(background), outline)};
  };
  for (const Colour& outline : {kWhite, kVocOutline}) {
    if (outline == background || !is_outline(masks, background, outline)) continue;
    return labels({background, outline}, fmt::format(" and the outline ({})", label_text(outline)));
  }

  const size_t coloured = count_masks(masks, [](const ColourUses& mask) {
    const auto is_coloured = [](const Colour& colour, auto&) { return colourfulness(colour) > kColourNoise; };
    return 10 * total(mask, is_coloured).pixels > lit_pixels(mask);
  });
  // A few greys that stop short of white are classes. Many are the soft edges of a mask that is merely dim.
  const int white_within = all.size() > 16 ? 254 - kForegroundAbove : 15;
  if (10 * coloured <= masks.size() && 3 * total_near(all, kBlack, kDark).border_pixels >= border &&
      total_near(all, kWhite, white_within).pixels > 0) {
    return judge_levels(masks, all);
  }

  if (on_black) return labels({background});
  if (2 * total_near(all, background, kColourNoise).border_pixels < border) {
    return {.problem = "no one value fills their borders, as a background would"};
  }
  // Black on white may be either way round, and a trimap's classes are not all objects.
  const bool has_numbers = std::ranges::any_of(all, [&](const auto& use) {
    return use.first != background && colour_distance(use.first, kBlack) < kSmallLabelsBelow;
  });
  if (colourfulness(background) <= kSmallLabelsBelow && has_numbers) {
    return {.problem = fmt::format("their borders are mostly {}, not 0", label_text(background))};
  }
  return labels({background});
}

// The share of foreground in a mask, from its colours alone.
double foreground_share(const ColourUses& mask, const MaskCoding& coding) {
  Image colours(static_cast<int>(mask.size()), 1, 3);
  auto out = colours.pixels.begin();
  for (const auto& [colour, use] : mask) out = std::copy(colour.begin(), colour.end(), out);
  const Image levels = foreground_of({colours}, coding);
  auto level = levels.pixels.begin();
  const ColourUse foreground = total(mask, [&](auto&, auto&) { return *level++ > kForegroundAbove; });
  return static_cast<double>(foreground.pixels) / static_cast<double>(total(mask).pixels);
}

std::string doubt_about_shares(const Masks& masks, const MaskCoding& coding) {
  const size_t empty = count_masks(masks, [&](auto& mask) { return foreground_share(mask, coding) == 0; });
  const size_t full = count_masks(masks, [&](auto& mask) { return foreground_share(mask, coding) > 0.9; });
  if (2 * std::max(empty, full) <= masks.size()) return "";
  return fmt::format("{} of {} come out {}; if that is right, confirm it with --foreground", std::max(empty, full),
                     masks.size(), empty > full ? "empty" : "nearly full");
}

MaskCoding parse_foreground(const std::string& text) {
  if (text == "white" || text == "black") return {text == "white" ? kLevels : kInverted};
  const std::string complaint = fmt::format(
      "foreground must be white, black, or a list of values from 0 to 255 and colours, such as 1,3-5,#ff8000; not '{}'",
      text);
  MaskCoding coding{kOnly};
  const std::regex item(" *(?:#?([0-9a-fA-F]{6})|([0-9]{1,3})(?:-([0-9]{1,3}))?) *(,|$)");
  std::smatch parts;
  for (std::string rest = text; !rest.empty(); rest = parts.suffix()) {
    if (!std::regex_search(rest, parts, item, std::regex_constants::match_continuous)) throw UsageError(complaint);
    if (parts[1].matched) {
      coding.colours.push_back(parse_colour(parts.str(1)));
      continue;
    }
    const int first = std::stoi(parts[2]), last = parts[3].matched ? std::stoi(parts[3]) : first;
    if (last < first || last > 255) throw UsageError(complaint);
    for (int value = first; value <= last; ++value) coding.values.push_back(value);
  }
  return coding;
}

// A mistyped label would otherwise give a set with no foreground at all.
bool marks_anything(const std::vector<Pair>& pairs, const MaskCoding& coding) {
  return std::ranges::any_of(pairs, [&](const Pair& pair) {
    const Image mask = read_or_skip([&] { return foreground_of(read_mask_file(pair.mask), coding); });
    return std::ranges::count(mask.pixels, 255) > 0;
  });
}

// Judges by `count` of the masks, and by all of them unless those are ordinary.
Verdict judge_set(const std::vector<Pair>& pairs, size_t count) {
  const Masks masks = survey(pairs, std::min(count, pairs.size()));
  Verdict verdict = judge(masks);
  if (verdict.doubt.empty() && verdict.problem.empty()) verdict.doubt = doubt_about_shares(masks, verdict.coding);
  if (!verdict.ordinary() && count < pairs.size()) return judge_set(pairs, pairs.size());
  verdict.contents = contents_text(pooled(masks));
  return verdict;
}

void record(const Verdict& verdict, DataSet& set) {
  if (!verdict.note.empty()) set.notes.push_back(fmt::format("{}: {}", set.name, verdict.note));
  if (!verdict.doubt.empty())
    set.doubts.push_back(fmt::format("{}: {}, and {}", set.name, verdict.contents, verdict.doubt));
  if (!verdict.problem.empty()) {
    set.problems.push_back(
        fmt::format("{}, and {}. Name the foreground with --foreground: white, black, or its values or colours",
                    verdict.contents, verdict.problem));
  }
  const auto coding = std::make_shared<const MaskCoding>(verdict.coding);
  for (Pair& pair : set.pairs) pair.coding = coding;
}

}  // namespace

void choose_mask_codings(std::vector<DataSet>& sets, const std::string& foreground, bool must_apply) {
  const MaskCoding named = parse_foreground(foreground);
  std::vector<Verdict> verdicts(sets.size());
  for (size_t i = 0; i < sets.size(); ++i) verdicts[i] = judge_set(sets[i].pairs, kSampledMasks);
  // A list of values may be meant for graded levels too, so it spares only ordinary sets. "black" spares every set
  // whose background is black.
  const auto is_spared = [&](const Verdict& found) {
    return named.kind == kOnly ? found.ordinary()
                               : named.kind == kInverted && found.coding.kind == kLevels && found.problem.empty();
  };
  const bool spares = !must_apply || !std::ranges::all_of(verdicts, is_spared);
  for (size_t i = 0; i < sets.size(); ++i) {
    Verdict& verdict = verdicts[i];
    if (!foreground.empty() && spares && is_spared(verdict)) {
      verdict.note = "the masks are white on black, so --foreground does not apply to them";
    } else if (!foreground.empty()) {
      verdict = {.coding = named, .note = "the foreground is " + foreground, .contents = verdict.contents};
      if (named.kind == kOnly && !marks_anything(sets[i].pairs, named)) verdict.problem = "none has " + foreground;
    }
    record(verdict, sets[i]);
  }
}

}  // namespace fovea
