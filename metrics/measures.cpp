// A map has 256 levels, so every measure but the weighted F follows from a few histograms, which one pass counts.

#include "fovea/metrics/measures.h"

#include <cmath>
#include <cstring>
#include <numeric>

#include "fovea/base/settings.h"
#include "fovea/data/image/mask.h"

namespace fovea {
namespace {

constexpr double kEpsilon = std::numeric_limits<double>::epsilon();
constexpr int kLevels = 256;

using Histogram = std::array<int32_t, kLevels>;
using Block = std::array<Histogram, 2>;  // Of the background, then of the foreground.

struct Truth {
  explicit Truth(const Image& mask) : inside(mask.width, mask.height, 1) {
    const int width = mask.width;
    int64_t sum_x = 0, sum_y = 0;
    for (int y = 0; y < mask.height; ++y) {
      const uint8_t* level = mask.at(0, y);
      uint8_t* out = inside.at(0, y);
      int in_row = 0;
#pragma omp simd reduction(+ : in_row)
      for (int x = 0; x < width; ++x) {
        out[x] = level[x] > kForegroundAbove ? 1 : 0;
        in_row += out[x];
      }
      if (in_row == 0) continue;
#pragma omp simd reduction(+ : sum_x)
      for (int x = 0; x < width; ++x) sum_x += x & -out[x];
      sum_y += int64_t{y} * in_row;
      foreground += in_row;
    }
    if (foreground == 0) return;
    split_x = static_cast<int>(std::nearbyint(static_cast<double>(sum_x) / foreground)) + 1;
    split_y = static_cast<int>(std::nearbyint(static_cast<double>(sum_y) / foreground)) + 1;
  }

  Image inside;
  int64_t foreground = 0;
  int split_x = 0, split_y = 0;  // Where the S-measure cuts the picture in four.
};

void count_levels(const uint8_t* level, const uint8_t* inside, int length, Block& block) {
  // Maps are mostly flat, and adding to one counter pixel by pixel waits for each store.
  constexpr int kRun = 8;
  const auto flat = [](const uint8_t* bytes) {
    uint64_t word = 0;
    std::memcpy(&word, bytes, kRun);
    return word == bytes[0] * uint64_t{0x0101010101010101};
  };
  for (int x = 0; x < length; x += kRun) {
    if (x + kRun <= length && flat(level + x) && flat(inside + x)) {
      block[inside[x]][level[x]] += kRun;
    } else {
      for (int i = x; i < std::min(x + kRun, length); ++i) ++block[inside[i]][level[i]];
    }
  }
}

std::array<Block, 4> count_blocks(const Image& map, const Truth& truth) {
  std::array<Block, 4> blocks{};
  const int split = truth.split_x;
  for (int y = 0; y < map.height; ++y) {
    Block* pair = &blocks[y < truth.split_y ? 0 : 2];
    count_levels(map.at(0, y), truth.inside.at(0, y), split, pair[0]);
    count_levels(map.at(split, y), truth.inside.at(split, y), map.width - split, pair[1]);
  }
  return blocks;
}

// A level v stands for (v - low) / (high - low).
struct Stretch {
  explicit Stretch(const Block& whole) {
    const auto unused = [&](int level) { return whole[0][level] == 0 && whole[1][level] == 0; };
    while (unused(low)) ++low;
    while (unused(high)) --high;
    if (low == high) low = 0, high = kLevels - 1;
  }

  // Rounded step by step as PySODMetrics does, since floor(255 p) shows the last bit.
  double operator()(int level) const { return (level / 255.0 - low / 255.0) / (high / 255.0 - low / 255.0); }

  int low = 0, high = kLevels - 1;
};

// Of the stretched values. Sums are taken over whole levels, so that a flat block has a variance of exactly zero.
struct Moments {
  Moments(const Histogram& histogram, const Stretch& stretch) {
    int64_t sum = 0;
    for (int level = 0; level < kLevels; ++level) {
      count += histogram[level];
      sum += int64_t{histogram[level]} * (level - stretch.low);
    }
    if (count == 0) return;
    const double centre = sum / count, range = stretch.high - stretch.low;
    for (int level = 0; level < kLevels; ++level) {
      const double deviation = level - stretch.low - centre;
      squared_deviations += histogram[level] * deviation * deviation;
    }
    mean = centre / range;
    squared_deviations /= range * range;
  }

  double count = 0, mean = 0, squared_deviations = 0;
};

double object_similarity(double mean, const Moments& moments) {
  const double deviation = moments.count > 1 ? std::sqrt(moments.squared_deviations / (moments.count - 1)) : 0;
  return 2 * mean / (mean * mean + 1 + deviation + kEpsilon);
}

// The block's structural similarity times its pixel count.
double weighted_block_similarity(const Block& block, const Stretch& stretch) {
  const Moments back(block[0], stretch), fore(block[1], stretch);
  const double count = back.count + fore.count;
  if (count == 0) return 0;
  const double map_mean = (back.count * back.mean + fore.count * fore.mean) / count, truth_mean = fore.count / count;
  const double gap = fore.mean - back.mean, mixing = back.count * fore.count / count, freedom = count - 1 + kEpsilon;
  const double map_variance = (back.squared_deviations + fore.squared_deviations + mixing * gap * gap) / freedom;
  const double alpha = 4 * map_mean * truth_mean * mixing * gap / freedom;
  const double beta = (map_mean * map_mean + truth_mean * truth_mean) * (map_variance + mixing / freedom);
  if (alpha != 0) return count * alpha / (beta + kEpsilon);
  return beta == 0 ? count : 0;
}

// Fan et al., "Structure-measure", 2017.
double s_measure(const Moments& back, const Moments& fore, const std::array<Block, 4>& blocks, const Stretch& stretch) {
  if (fore.count == 0) return 1 - back.mean;
  if (back.count == 0) return fore.mean;
  double sum = fore.count * object_similarity(fore.mean, fore) + back.count * object_similarity(1 - back.mean, back);
  for (const Block& block : blocks) sum += weighted_block_similarity(block, stretch);
  return std::max(0.0, sum / (2 * (back.count + fore.count)));
}

double f_measure(double precision, double recall) {
  constexpr double kBetaSquared = 0.3;
  return precision * recall == 0 ? 0 : (1 + kBetaSquared) * precision * recall / (kBetaSquared * precision + recall);
}

// A map cut at one threshold.
struct Confusion {
  double precision() const { return hits / std::max(1.0, hits + false_alarms); }
  double recall() const { return hits / std::max(1.0, foreground); }
  double f() const { return f_measure(precision(), recall()); }

  // Fan et al., "Enhanced-alignment Measure", 2018.
  double e() const {
    const double area = foreground + background, divisor = std::max(1.0, area - 1);
    if (foreground == 0 || background == 0) return (hits + background - false_alarms) / divisor;
    const auto alignment = [&](int predicted, int truth) {
      const double a = predicted - (hits + false_alarms) / area, b = truth - foreground / area;
      const double aligned = 2 * a * b / (a * a + b * b + kEpsilon) + 1;
      return aligned * aligned / 4;
    };
    return (hits * alignment(1, 1) + false_alarms * alignment(1, 0) + (foreground - hits) * alignment(0, 1) +
            (background - false_alarms) * alignment(0, 0)) /
           divisor;
  }

  // Takes in the levels from `level` down, as long as they pass.
  void lower(int& level, const Block& whole, const auto& passes) {
    for (; level >= 0 && passes(level); --level) {
      false_alarms += whole[0][level];
      hits += whole[1][level];
    }
  }

  double background, foreground;
  double hits = 0, false_alarms = 0;
};

double mean_of(const Curve& curve) { return std::accumulate(curve.begin(), curve.end(), 0.0) / kThresholds; }

}  // namespace

Measurement measure(const Image& map, const Image& mask) {
  if (map.empty() || map.channels != 1 || mask.channels != 1 || !map.same_size(mask)) {
    fail("measure: expected two grey images of one size, but got {} x {} x {} and {} x {} x {}", map.width, map.height,
         map.channels, mask.width, mask.height, mask.channels);
  }
  const Truth truth(mask);
  const std::array<Block, 4> blocks = count_blocks(map, truth);
  Block whole{};
  for (const Block& block : blocks) {
    for (int level = 0; level < kLevels; ++level) {
      whole[0][level] += block[0][level];
      whole[1][level] += block[1][level];
    }
  }
  const Stretch stretch(whole);
  const Moments back(whole[0], stretch), fore(whole[1], stretch);
  const double area = back.count + fore.count;

  Measurement result;
  Scores& scores = result.scores;
  scores.mae = (back.count * back.mean + fore.count * (1 - fore.mean)) / area;
  scores.sm = s_measure(back, fore, blocks, stretch);
  if (truth.foreground > 0) {
    scores.weighted_f = weighted_f_measure(map, stretch.low, stretch.high, truth.inside, truth.foreground);
  }

  const double adaptive_threshold = std::min(1.0, 2 * (back.count * back.mean + fore.count * fore.mean) / area);
  Confusion adaptive{back.count, fore.count};
  int level = stretch.high;
  adaptive.lower(level, whole, [&](int v) { return stretch(v) >= adaptive_threshold; });
  scores.adaptive_f = adaptive.f();
  scores.adaptive_e = adaptive.e();

  Confusion cut{back.count, fore.count};
  level = stretch.high;
  for (int t = kThresholds - 1; t >= 0; --t) {
    cut.lower(level, whole, [&](int v) { return stretch(v) * 255 >= t; });
    result.curves.precision[t] = cut.precision();
    result.curves.recall[t] = cut.recall();
    result.curves.false_positive_rate[t] = cut.false_alarms / std::max(1.0, cut.background);
    result.curves.f[t] = cut.f();
    result.curves.e[t] = cut.e();
  }
  summarise_curves(result);
  return result;
}

void summarise_curves(Measurement& measurement) {
  const Curves& curves = measurement.curves;
  Scores& scores = measurement.scores;
  scores.max_f = *std::ranges::max_element(curves.f);
  scores.mean_f = mean_of(curves.f);
  scores.max_e = *std::ranges::max_element(curves.e);
  scores.mean_e = mean_of(curves.e);
  scores.max_f_of_means = scores.auc = 0;
  double last_rate = 0, last_recall = 0;  // The ROC curve starts at the origin.
  for (int t = kThresholds - 1; t >= 0; --t) {
    scores.max_f_of_means = std::max(scores.max_f_of_means, f_measure(curves.precision[t], curves.recall[t]));
    scores.auc += (curves.false_positive_rate[t] - last_rate) * (curves.recall[t] + last_recall) / 2;
    last_rate = curves.false_positive_rate[t];
    last_recall = curves.recall[t];
  }
}

const Measure& find_measure(std::string key) {
  std::ranges::replace(key, '-', '_');
  std::string keys;
  for (const Measure& measure : kMeasures) {
    if (measure.key == key) return measure;
    keys += fmt::format(" {}", measure.key);
  }
  fail<UsageError>("unknown measure '{}'; the measures are{}", key, keys);
}

}  // namespace fovea
