#include "fovea/metrics/measures.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <random>

namespace fovea {
namespace {

Image square(int from, int to) {
  Image image(8, 8, 1);
  for (int y = from; y <= to; ++y) std::fill_n(image.at(from, y), to - from + 1, 255);
  return image;
}

void check_near(double value, double expected, double tolerance = 1e-6) {
  CAPTURE(value);
  CAPTURE(expected);
  CHECK(std::abs(value - expected) <= tolerance);
}

// The paper's definition, pixel by pixel, for a map that spans 0 to 255.
double plain_weighted_f(const Image& map, const Image& mask) {
  const auto inside = [&](int x, int y) { return *mask.at(x, y) > 128; };
  const auto error = [&](int x, int y) { return std::abs(*map.at(x, y) / 255.0 - (inside(x, y) ? 1 : 0)); };
  std::vector<std::pair<int, int>> foreground;
  for (int x = 0; x < map.width; ++x) {
    for (int y = 0; y < map.height; ++y) {
      if (inside(x, y)) foreground.emplace_back(x, y);
    }
  }
  std::vector<double> nearest_error(map.area());
  double false_positives = 0, false_negatives = 0;
  for (int i = 0; i < static_cast<int>(map.area()); ++i) {
    const int x = i % map.width, y = i / map.width;
    int least = INT32_MAX;
    for (const auto& [u, v] : foreground) {
      if ((u - x) * (u - x) + (v - y) * (v - y) >= least) continue;
      least = (u - x) * (u - x) + (v - y) * (v - y);
      nearest_error[i] = error(u, v);
    }
    if (least > 0) false_positives += error(x, y) * (2 - std::pow(0.5, std::sqrt(least) / 5));
  }
  for (const auto& [x, y] : foreground) {
    double sum = 0, weights = 0;
    for (int k = 0; k < 49; ++k) {
      const int dx = k % 7 - 3, dy = k / 7 - 3, u = x + dx, v = y + dy;
      const double weight = std::exp(-(dx * dx + dy * dy) / 50.0);
      weights += weight;
      if (u >= 0 && u < map.width && v >= 0 && v < map.height) sum += weight * nearest_error[v * map.width + u];
    }
    false_negatives += std::min(error(x, y), sum / weights);
  }
  const double hits = foreground.size() - false_negatives;
  const double recall = hits / foreground.size(), precision = hits / (hits + false_positives);
  return 2 * recall * precision / (recall + precision + 1e-300);
}

TEST_CASE("small cases have PySODMetrics's scores") {
  const Image box = square(2, 5), shifted = square(1, 4), zeros(8, 8, 1), full = square(0, 7);
  const auto check = [](const Image& map, const Image& mask, const std::array<double, 7>& expected) {
    const Scores s = measure(map, mask).scores;
    const std::array got = {s.sm, s.mae, s.max_f, s.mean_f, s.max_e, s.mean_e, s.weighted_f};
    for (size_t i = 0; i < got.size(); ++i) check_near(got[i], expected[i]);
  };
  check(box, box, {1, 0, 1, 0.997275, 1.015873, 1.012897, 1});
  check(zeros, zeros, {1, 0, 0, 0, 1.015873, 1.011905, 0});
  check(full, full, {1, 0, 1, 1, 1.015873, 1.015873, 1});
  check(zeros, box, {0.375, 0.25, 0.302326, 0.001181, 0.253968, 0.253968, 0.221904});
  check(box, shifted, {0.578419, 0.21875, 0.5625, 0.561484, 0.802540, 0.800397, 0.714192});
}

TEST_CASE("a graded map that needs stretching has PySODMetrics's scores") {
  Image map(45, 31, 1), mask(45, 31, 1);
  for (int y = 0; y < 31; ++y) {
    for (int x = 0; x < 45; ++x) {
      *mask.at(x, y) = std::max(0, 255 - (x - 28) * (x - 28) - 2 * (y - 12) * (y - 12));
      *map.at(x, y) = 20 + std::max(0, 170 - (x - 25) * (x - 25) - (y - 14) * (y - 14)) + (x * x + 7 * y) % 41;
    }
  }
  const Scores s = measure(map, mask).scores;
  const std::array got = {s.mae, s.sm, s.max_f, s.mean_f, s.adaptive_f, s.weighted_f, s.max_e, s.mean_e, s.adaptive_e};
  const std::array expected = {0.2013466959, 0.7519290405, 0.7844420211, 0.5620555049, 0.7629879247,
                               0.5027983233, 0.9134391828, 0.6388489304, 0.9127696376};
  for (size_t i = 0; i < got.size(); ++i) check_near(got[i], expected[i], 1e-9);
}

TEST_CASE("the weighted F equals its plain definition on random shapes") {
  std::mt19937 random(1);
  for (const auto& [width, height] :
       {std::pair{1, 9}, {9, 1}, {31, 17}, {33, 40}, {64, 5}, {420, 6}, {6, 420}, {150, 150}}) {
    for (int round = 0; round < 3; ++round) {
      Image map(width, height, 1), mask(width, height, 1);
      for (size_t i = 0; i < map.area(); ++i) map.pixels[i] = round == 1 && i / 90 % 2 == 0 ? 0 : random() % 256;
      for (int k = 0; k < 1 + round * round * 8; ++k) mask.pixels[random() % (round == 0 ? 9 : mask.area())] = 255;
      map.pixels[0] = 0;
      map.pixels[1] = 255;
      const double expected = plain_weighted_f(map, mask);
      check_near(measure(map, mask).scores.weighted_f, expected, 1e-10 * expected + 1e-15);
    }
  }
}

TEST_CASE("the area under the ROC curve is the chance of ranking two pixels rightly") {
  std::mt19937 random(2);
  Image map(20, 10, 1), mask(20, 10, 1);
  for (size_t i = 0; i < map.area(); ++i) {
    mask.pixels[i] = i < 70 ? 129 : 128;
    map.pixels[i] = 17 * (random() % 11 + (i < 70 ? 5 : 0));
  }
  double wins = 0;
  for (size_t f = 0; f < 70; ++f) {
    for (size_t b = 70; b < 200; ++b) wins += map.pixels[f] == map.pixels[b] ? 0.5 : map.pixels[f] > map.pixels[b];
  }
  check_near(measure(map, mask).scores.auc, wins / (70 * 130), 1e-12);
}

TEST_CASE("empty and full masks, single pixels and empty blocks have finite scores") {
  const Image grey(8, 8, 1, 51), corner = square(7, 7), pixel(1, 1, 1, 255);
  check_near(measure(grey, Image(8, 8, 1)).scores.sm, 0.8);
  check_near(measure(grey, square(0, 7)).scores.sm, 0.2);
  check_near(measure(corner, corner).scores.sm, 1);
  for (const Measurement& result :
       {measure(grey, corner), measure(corner, Image(8, 8, 1)), measure(corner, square(0, 7)), measure(pixel, pixel),
        measure(pixel, Image(1, 1, 1))}) {
    for (const Measure& each : kMeasures) check_near(result.scores.*each.value, 0.5, 0.52);
  }
}

}  // namespace
}  // namespace fovea
