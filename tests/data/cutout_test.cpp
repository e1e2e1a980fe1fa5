#include "fovea/data/image/cutout.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "tests/data/encoders.h"

namespace fovea::testing {
namespace {

using doctest::Contains;

constexpr int kSize = 64, kWidth = 400, kHeight = 300;
constexpr Colour kRed = {200, 30, 40}, kGreen = {20, 220, 60};

// Of a disc with a radius of 100 pixels. It is positive inside.
double depth_at(double x, double y) { return 100 - std::hypot(x - 190, y - 140); }

// The disc's edge is 2 pixels wide.
double true_alpha(int x, int y) { return std::clamp(0.5 + depth_at(x + 0.5, y + 0.5) / 2, 0.0, 1.0); }

Photo red_disc_on_green() {
  Photo photo{Image(kWidth, kHeight, 3)};
  for (int y = 0; y < kHeight; ++y) {
    for (int x = 0; x < kWidth; ++x) {
      for (int c = 0; c < 3; ++c) photo.rgb.at(x, y)[c] = std::lround(std::lerp(kGreen[c], kRed[c], true_alpha(x, y)));
    }
  }
  return photo;
}

// What a network might give: soft logits, whose zero lies `error` pixels outside the disc's edge.
ObjectView view_of(const Photo& photo, double error) {
  ObjectView view{{0, 0, kWidth, kHeight}, resize(photo.rgb, kSize, kSize)};
  for (int y = 0; y < kSize; ++y) {
    for (int x = 0; x < kSize; ++x) {
      view.logits.push_back((depth_at((x + 0.5) * kWidth / kSize, (y + 0.5) * kHeight / kSize) + error) / 4);
    }
  }
  return view;
}

std::vector<float> redness(const Image& square) {
  std::vector<float> logits;
  for (size_t i = 0; i < square.area(); ++i) logits.push_back((square.pixels[3 * i] - 110) / 10.0F);
  return logits;
}

TEST_CASE("a cut-out's edge moves onto the photo's, and holds nothing of the background") {
  const Photo photo = red_disc_on_green();
  for (const double error : {-3.0, 0.0, 3.0}) {
    CAPTURE(error);
    const Image cut = cut_out(photo, view_of(photo, error), {}, 1);
    double worst_alpha = 0, worst_tint = 0;
    int wrong_inside = 0, wrong_outside = 0;
    for (int y = 0; y < kHeight; ++y) {
      for (int x = 0; x < kWidth; ++x) {
        const uint8_t* pixel = cut.at(x, y);
        worst_alpha = std::max(worst_alpha, std::abs(pixel[3] / 255.0 - true_alpha(x, y)));
        worst_tint = std::max(worst_tint, std::abs(pixel[1] - kRed[1]) * pixel[3] / 255.0);
        if (true_alpha(x, y) == 1) wrong_inside += pixel[3] != 255 || !std::equal(kRed.begin(), kRed.end(), pixel);
        if (true_alpha(x, y) == 0) wrong_outside += pixel[0] + pixel[1] + pixel[2] + pixel[3] != 0;
      }
    }
    CHECK(worst_alpha < 0.2);
    CHECK(worst_tint < 0.15 * (kGreen[1] - kRed[1]));  // The photo's own colours would give up to 0.25.
    CHECK(wrong_inside == 0);
    CHECK(wrong_outside == 0);
    CHECK(cut_out(photo, view_of(photo, error), {}, 3) == cut);
  }
}

TEST_CASE("where colours tell nothing, the network's edge is kept and made sharp") {
  const Photo grey{Image(kWidth, kHeight, 3, 90)};
  const Image cut = cut_out(grey, view_of(grey, 0));
  int wrong = 0;
  for (int y = 0; y < kHeight; ++y) {
    for (int x = 0; x < kWidth; ++x) {
      const double depth = depth_at(x + 0.5, y + 0.5);
      wrong += std::abs(depth) > 1.5 && cut.at(x, y)[3] != (depth > 0 ? 255 : 0);
    }
  }
  CHECK(wrong == 0);
}

TEST_CASE("the second pass sees the object's box, and cannot make a hole in it") {
  const Photo photo = red_disc_on_green();
  int passes = 0;
  const ObjectView view = view_object(photo.rgb, kSize, [&](const Image& square) {
    std::vector<float> logits = redness(square);
    if (++passes == 2) std::fill_n(&logits[32 * kSize + 28], 8, -20);
    return logits;
  });
  CHECK(passes == 2);
  CHECK(view.square == resize(crop(photo.rgb, view.box), kSize, kSize));
  CHECK((view.box.left > 20 && view.box.left < 80 && view.box.width > 230 && view.box.width < 330));
  const Image alpha = channel_of(cut_out(photo, view), 3);
  int wrong = 0;
  for (int y = 0; y < kHeight; ++y) {
    for (int x = 0; x < kWidth; ++x) {
      const double depth = depth_at(x + 0.5, y + 0.5);
      wrong += std::abs(depth) > 2 && *alpha.at(x, y) != (depth > 0 ? 255 : 0);
    }
  }
  CHECK(wrong == 0);
}

TEST_CASE("photos of any shape, with nothing or everything salient, are cut out") {
  for (const auto& [width, height] : {std::pair{1, 1}, {3000, 20}, {2, 500}}) {
    const Photo dark{Image(width, height, 3, 9)}, bright{Image(width, height, 3, 255)};
    CHECK(cut_out(dark, view_object(dark.rgb, kSize, redness), {.crop = true}) == Image(width, height, 4));
    CHECK(cut_out(bright, view_object(bright.rgb, kSize, redness), {.crop = true}) == Image(width, height, 4, 255));
  }
  const Photo photo = red_disc_on_green();
  for (const int failing : {1, 2}) {
    int passes = 0;
    const auto diverged = [&](const Image& square) {
      std::vector<float> logits = redness(square);
      if (++passes == failing) logits[5] = std::numeric_limits<float>::quiet_NaN();
      return logits;
    };
    CHECK_THROWS_WITH(cut_out(photo, view_object(photo.rgb, kSize, diverged)), Contains("not finite"));
  }
}

TEST_CASE("a cut-out shows nothing that was transparent, and is laid over a colour or a picture") {
  Photo photo{Image(4, 1, 3, 200), Image(4, 1, 1)};
  photo.alpha.pixels = {0, 255, 20, 0};
  const ObjectView view = view_object(photo.rgb, kSize, redness);
  CHECK(cut_out(photo, view).pixels ==
        std::vector<uint8_t>{0, 0, 0, 0, 200, 200, 200, 255, 200, 200, 200, 20, 0, 0, 0, 0});
  CHECK(cut_out(photo, view, {.background = parse_colour("#00ff64")}).pixels ==
        std::vector<uint8_t>{0, 255, 100, 200, 200, 200, 16, 251, 108, 0, 255, 100});
  // A picture of another shape covers the result, and is not squashed.
  const Image wall = gradient(4, 5, 3), laid = cut_out(photo, view, {.background = wall});
  for (const int x : {0, 3}) CHECK(crop(laid, {x, 0, 1, 1}) == crop(wall, {x, 2, 1, 1}));
  // What is transparent in the picture stays hidden too.
  for (const int channels : {2, 4}) {
    Image hidden(4, 1, channels, 7);
    hidden.pixels[channels - 1] = 0;
    hidden.pixels.back() = 255;
    const Image over_hidden = cut_out(photo, view, {.background = hidden});
    CHECK(crop(over_hidden, {0, 0, 1, 1}) == Image(1, 1, 3, 255));
    CHECK(crop(over_hidden, {3, 0, 1, 1}) == Image(1, 1, 3, 7));
  }
}

TEST_CASE("a crop keeps the object and its margin, as far as the photo reaches") {
  const Photo photo = red_disc_on_green();
  const ObjectView view = view_of(photo, 0);
  const Image whole = cut_out(photo, view);
  // The disc's soft edge reaches from 89 to 291 across, and from 39 to 241 down.
  CHECK(cut_out(photo, view, {.crop = true, .margin = 0}) == crop(whole, {89, 39, 202, 202}));
  CHECK(cut_out(photo, view, {.crop = true}) == crop(whole, {78, 28, 224, 224}));
  CHECK(cut_out(photo, view, {.crop = true, .margin = 0.25}) == crop(whole, {38, 0, 304, 292}));
}

}  // namespace
}  // namespace fovea::testing
