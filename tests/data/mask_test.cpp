// Whole sets of masks, as labelling tools and published data sets save them.

#include <doctest/doctest.h>

#include <algorithm>

#include "fovea/base/file.h"
#include "fovea/data/data_set.h"
#include "fovea/data/image/image_file.h"
#include "tests/data/encoders.h"
#include "tests/support/scratch_folder.h"

namespace fovea::testing {
namespace {

using doctest::Contains;

constexpr int kWidth = 64, kHeight = 48;
constexpr Colour kBlack = {0, 0, 0}, kRed = {250, 50, 83}, kBlue = {51, 221, 255}, kBrown = {128, 64, 0};

constexpr Colour grey(uint8_t value) { return {value, value, value}; }

// Two boxes, the first with an outline. What is not given has the background's colour.
struct Scene {
  Colour background = kBlack;
  Colour first = background, second = background, outline = background;
};

Image drawn(const Scene& scene) {
  Image image(kWidth, kHeight, 3);
  const auto fill = [&](int left, int top, int right, int bottom, const Colour& colour) {
    for (int y = top; y < bottom; ++y) {
      for (int x = left; x < right; ++x) std::copy(colour.begin(), colour.end(), image.at(x, y));
    }
  };
  fill(0, 0, kWidth, kHeight, scene.background);
  fill(6, 6, 34, 26, scene.outline);
  fill(8, 8, 32, 24, scene.first);
  fill(40, 24, 56, 40, scene.second);
  return image;
}

Image drawn_grey(const Scene& scene) { return channel_of(drawn(scene), 0); }
Image first_box() { return drawn_grey({.first = kWhite}); }
Image both_boxes() { return drawn_grey({.first = kWhite, .second = kWhite}); }
std::string grey_png(const Scene& scene) { return png_file(drawn_grey(scene)); }

// The scene's greys are positions in VOC's palette.
std::string voc_png(const Scene& scene) {
  std::string palette = big_endian(0, 3) + big_endian(0x800000, 3) + big_endian(0x008000, 3);
  palette.resize(size_t{3} * 255);
  return png_file(drawn_grey(scene), {.palette = palette + big_endian(0xe0e0c0, 3)});
}

struct Set : ScratchFolder {
  explicit Set(const std::vector<std::string>& masks = {}) {
    for (const std::string& mask : masks) add(mask);
  }
  void add(const std::string& mask, const std::string& photo = png_file(Image(kWidth, kHeight, 1))) {
    write_file(path() / fmt::format("images/{:03}.png", count), photo, Durable::no);
    write_file(path() / fmt::format("masks/{:03}.png", count++), mask, Durable::no);
  }
  // As training reads it.
  DataSet checked(const DataLayout& layout = {}) const {
    DataSet set = scan_data_set(path(), layout);
    check_data_set(set);
    return set;
  }
  Image mask(const DataLayout& layout = {}, size_t index = 0) const {
    return read_mask(checked(layout).pairs.at(index));
  }

  int count = 0;
};

size_t differing_pixels(const Image& a, const Image& b) {
  REQUIRE(a.same_size(b));
  size_t count = 0;
  for (size_t i = 0; i < a.pixels.size(); ++i) count += a.pixels[i] != b.pixels[i];
  return count;
}

TEST_CASE("labels: everything but the background is foreground, and that is said") {
  const std::vector<std::string> files = {
      grey_png({.first = grey(1), .second = grey(1)}),
      png_file(drawn_grey({.first = grey(1), .second = grey(2)}), {.depth = 16, .scale = 1}),
      grey_png({.first = grey(100), .second = grey(200)}),
      grey_png({grey(50), grey(100), grey(200)}),
      voc_png({.first = grey(1), .second = grey(2)}),
      png_file(drawn({.first = {1, 0, 0}, .second = {2, 0, 0}})),
      png_file(drawn({.first = kRed, .second = kBlue})),
      png_file(drawn({.first = kRed, .second = kWhite})),
      png_file(drawn({.first = {250, 125, 187}, .second = {250, 125, 187}})),
      png_file(drawn({kBrown, {48, 112, 32}, kBlack})),
      png_file(drawn({kWhite, kRed, kBlue}))};
  for (size_t i = 0; i < files.size(); ++i) {
    CAPTURE(i);
    const DataSet set = Set({files[i]}).checked();
    CHECK(set.notes.at(0).find("the masks are read as labels") != std::string::npos);
    CHECK(Set({files[i]}).mask() == both_boxes());
  }
}

TEST_CASE("labels in JPEG files lose their noise, and keep the darker class") {
  CHECK(Set({jpeg_file(drawn_grey({.first = grey(100)}))}).mask() == first_box());
  // Colour is stored at half the resolution, so the boxes' 144 edge pixels may fall either way.
  CHECK(differing_pixels(Set({jpeg_file(drawn({.first = {100, 0, 0}, .second = kBlue}))}).mask(), both_boxes()) < 144);
  CHECK(differing_pixels(Set({jpeg_file(drawn({kBrown, kBlue}))}).mask(), first_box()) < 144);
}

TEST_CASE("an outline of 255 is not the object") {
  const Scene scene{.first = grey(1), .outline = kWhite};
  CHECK(Set({grey_png(scene)}).mask() == first_box());
  CHECK(Set({voc_png(scene)}).mask() == first_box());
  CHECK(Set({png_file(drawn({.first = kRed, .outline = kWhite}))}).mask() == first_box());
  CHECK_THROWS_WITH(Set({grey_png({.first = grey(1), .second = kWhite})}).checked(), Contains("255 may be a class"));
}

TEST_CASE("ambiguous masks are refused with their values, and --foreground settles them") {
  const Set trimap({grey_png({.background = grey(2), .first = grey(1), .outline = grey(3)})});
  CHECK_THROWS_WITH(trimap.checked(), Contains("the masks hold 2 (82%), 1 (12%), 3 (6%)"));
  CHECK_THROWS_WITH(require_no_problems(scan_data_set(trimap.path())), Contains("--foreground"));
  CHECK(trimap.mask({.foreground = "1"}) == first_box());
  CHECK(trimap.mask({.foreground = "1, 3-4"}) == drawn_grey({.first = kWhite, .outline = kWhite}));
  CHECK_THROWS_WITH(trimap.checked({.foreground = "9"}), Contains("none has 9"));
  for (const char* wrong : {"256", "3-1", "red", "1;2", "#12"})
    CHECK_THROWS_AS(trimap.checked({.foreground = wrong}), UsageError);

  const Set inverted({grey_png({kWhite, kBlack})});
  CHECK_THROWS_WITH(inverted.checked(), Contains("their borders are mostly 255"));
  CHECK(inverted.mask({.foreground = "black"}) == first_box());
  CHECK(inverted.mask({.foreground = "white"}) == drawn_grey({kWhite, kBlack}));

  CHECK(Set({png_file(drawn({.first = kRed, .second = kBlue}))}).mask({.foreground = "#FA3253"}) == first_box());
  CHECK(Set({voc_png({.first = grey(2), .second = grey(1)})}).mask({.foreground = "2"}) == first_box());
  CHECK_THROWS_WITH(Set({png_file(gradient(kWidth, kHeight, 3))}).checked(),
                    Contains("no one value fills their borders"));
}

TEST_CASE("masks that may be black on white, with an object that fills much of the frame, are not trained on unasked") {
  Image portrait(kWidth, kHeight, 1, 255);
  std::fill(portrait.at(0, 32), portrait.at(kWidth, kHeight - 1), 0);
  CHECK_THROWS_WITH(Set({png_file(portrait)}).checked(), Contains("more white than black"));
}

TEST_CASE("--foreground spares the ordinary sets beside the one that it was given for") {
  const Set inverted({grey_png({kWhite, kBlack})}), ordinary({png_file(first_box())});
  for (const char* foreground : {"black", "0"}) {
    for (const DataSet& set : scan_data_sets({inverted.path(), ordinary.path()}, {.foreground = foreground})) {
      CHECK(read_mask(set.pairs[0]) == first_box());
    }
    CHECK(read_mask(scan_test_sets({ordinary.path()}, {.foreground = foreground})[0].pairs[0]) == first_box());
    CHECK(ordinary.mask({.foreground = foreground}) == drawn_grey({kWhite, kBlack}));
  }
}

TEST_CASE("one mask of labels among many white ones is found wherever it lies") {
  Set set(std::vector(100, png_file(first_box())));
  set.add(grey_png({.first = grey(1)}));
  set.add(png_file(drawn({.first = {128, 0, 0}})));
  for (const size_t index : {0, 100, 101}) CHECK(read_mask(scan_data_set(set.path()).pairs[index]) == first_box());
  const Set mostly_labels({png_file(first_box()), grey_png({.first = grey(1)}), grey_png({.first = grey(1)})});
  CHECK(mostly_labels.mask({}, 2) == first_box());
  CHECK(mostly_labels.checked().notes.at(0).find("in 2 masks with no value above 7") != std::string::npos);
}

TEST_CASE("graded levels and soft edges keep their values, and a faint mask stays empty") {
  const std::vector<Scene> scenes = {{.first = grey(21)},
                                     {.first = kWhite, .second = grey(85)},
                                     {.first = grey(170), .second = grey(43)},
                                     {.first = kWhite, .outline = grey(128)}};
  Set graded;
  for (const Scene& scene : scenes) graded.add(grey_png(scene));
  for (size_t i = 0; i < scenes.size(); ++i) CHECK(graded.mask({}, i) == drawn_grey(scenes[i]));
  CHECK(graded.checked().notes.back().ends_with("no foreground in 1 of 4 masks"));

  const Image soft = resize(resize(both_boxes(), 21, 15), kWidth, kHeight);
  CHECK(Set({png_file(soft)}).mask() == soft);
  CHECK(Set({png_file(soft)}).checked().notes.empty());
}

TEST_CASE("white and one grey are scored as levels, but not trained on unasked") {
  const Scene scene{.first = kWhite, .second = grey(128)};
  const Set set({grey_png(scene)});
  CHECK_THROWS_WITH(set.checked(), Contains("may be classes (--foreground 1-255)"));
  CHECK(set.mask({.foreground = "1-255"}) == both_boxes());
  CHECK(set.mask({.foreground = "white"}) == drawn_grey(scene));
  DataSet scored = scan_test_sets({set.path()}, {})[0];
  check_data_set(scored);
  CHECK(read_mask(scored.pairs[0]) == drawn_grey(scene));
}

TEST_CASE("a few empty or full masks are usual, but a set of mostly such is not trained on unasked") {
  const std::string box = png_file(first_box()), empty = grey_png({}), full = grey_png({kWhite});
  CHECK(Set({full, box, empty, box}).mask() == drawn_grey({kWhite}));
  CHECK_THROWS_WITH(Set({box, empty, empty}).checked(), Contains("2 of 3 come out empty"));
  CHECK_THROWS_WITH(Set({box, full, full}).checked(), Contains("2 of 3 come out nearly full"));
  CHECK(Set({box, empty, empty}).mask({.foreground = "white"}) == first_box());
}

TEST_CASE("a mask that was drawn before EXIF turned its photo is turned too") {
  const auto photo = [](int orientation) {
    return png_file(Image(kWidth, kHeight, 1), {.exif = exif_block(orientation)});
  };
  const std::string stored = png_file(first_box());
  Set turned;
  for (const int orientation : {1, 2, 3, 4, 5, 6, 7, 8}) turned.add(stored, photo(orientation));
  turned.add(png_file(first_box(), {.exif = exif_block(6)}), photo(6));
  for (int i = 0; i < 9; ++i) CHECK(turned.mask({}, i) == turn_upright(first_box(), i < 8 ? i + 1 : 6));
  CHECK(turned.checked().notes.at(0).ends_with("7 masks turned as EXIF turns the photo"));

  Set upright;
  upright.add(stored, photo(3));
  CHECK_THROWS_WITH(upright.checked(), Contains("--masks-drawn-on"));
  CHECK(upright.mask({.masks_drawn_on = "stored"}) == turn_upright(first_box(), 3));
  CHECK(upright.mask({.masks_drawn_on = "upright"}) == first_box());
  upright.add(png_file(turn_upright(first_box(), 6)), photo(6));
  CHECK(upright.mask() == first_box());
  CHECK(upright.mask({}, 1) == turn_upright(first_box(), 6));

  // The flag may be meant for another set, so it never squashes masks that plainly fit the other way.
  CHECK(upright.mask({.masks_drawn_on = "stored"}, 1) == turn_upright(first_box(), 6));
  CHECK(turned.mask({.masks_drawn_on = "upright"}, 5) == turn_upright(first_box(), 6));
}

}  // namespace
}  // namespace fovea::testing
