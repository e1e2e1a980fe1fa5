// Nearly all the cost of scoring is this measure's distance transform. The usual lower envelope of parabolas is a chain
// of unpredictable branches. Searching outwards along the row, for 32 pixels at once in 16-bit lanes, does more
// arithmetic in far less time, and can stop early wherever the map is black, since no error is there to be weighed.

#include "fovea/metrics/measures.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

namespace fovea {
namespace {

// Beyond this distance an error's weight, 2 - 0.5^(d / 5), is within 2e-11 of 2. Two such squares still fit 16 bits.
constexpr int kFar = 180;
constexpr int kLanes = 32;
constexpr int kRadius = 3;                                  // Of the Gaussian.
constexpr int kReach = 2 * kRadius * kRadius;               // The squared distance to a corner of the Gaussian.
constexpr int kBias = std::numeric_limits<int16_t>::min();  // Every processor has a signed 16-bit minimum.

using Lanes = std::array<int16_t, kLanes>;

const std::vector<double>& weights_by_squared_distance() {
  static const std::vector<double> weights = [] {
    std::vector<double> table(kFar * kFar + 1);  // Entry 0, the foreground's, stays 0.
    for (size_t i = 1; i < table.size(); ++i) table[i] = 2 - std::exp2(-std::sqrt(static_cast<double>(i)) / 5);
    return table;
  }();
  return weights;
}

// How far up or down the nearest foreground pixel of the same column is.
Image column_distances(const Image& truth) {
  const int width = truth.width, height = truth.height;
  Image distances(width, height, 1);
  const std::vector<uint8_t> outside(width, kFar);
  for (int y = 0; y < height; ++y) {
    const uint8_t *above = y > 0 ? distances.at(0, y - 1) : outside.data(), *inside = truth.at(0, y);
    uint8_t* row = distances.at(0, y);
#pragma omp simd
    for (int x = 0; x < width; ++x) {
      const uint8_t further = above[x] + 1;
      row[x] = (further < kFar ? further : kFar) & (inside[x] - 1);
    }
  }
  for (int y = height - 2; y >= 0; --y) {
    const uint8_t* below = distances.at(0, y + 1);
    uint8_t* row = distances.at(0, y);
#pragma omp simd
    for (int x = 0; x < width; ++x) {
      const uint8_t further = below[x] + 1;
      row[x] = further < row[x] ? further : row[x];
    }
  }
  return distances;
}

// The squared distances of kLanes pixels, from the squared column distances around them; both biased. Exact up to
// `limit` pixels.
Lanes squared_distances(const int16_t* squares, int limit) {
  Lanes best;
  std::memcpy(best.data(), squares, sizeof best);
  constexpr int kRound = 4;
  for (int done = 0; done < limit; done += kRound) {
    const auto unseen = static_cast<int16_t>((done + 1) * (done + 1) + kBias);
    int16_t improvable = 0;
    for (int i = 0; i < kLanes; ++i) improvable |= best[i] > unseen ? 1 : 0;
    if (improvable == 0) break;
#pragma GCC unroll 4
    for (int step = 1; step <= kRound; ++step) {
      const int dx = done + step;
      const int16_t *left = squares - dx, *right = squares + dx;
      for (int i = 0; i < kLanes; ++i) {
        best[i] = std::min(best[i], static_cast<int16_t>(std::min(left[i], right[i]) + dx * dx));
      }
    }
  }
  return best;
}

class WeightedErrors {
 public:
  WeightedErrors(const Image& map, int low, int high, const Image& truth)
      : map_(map),
        truth_(truth),
        low_(low),
        high_(high),
        columns_(column_distances(truth)),
        misses_(map.width + 2 * kRadius, map.height + 2 * kRadius, 1) {}

  // The background's errors, which count more the further they are from the foreground. Also fills `misses_`.
  double false_positives() {
    const double* weights = weights_by_squared_distance().data();
    const int width = map_.width;
    std::vector<int16_t> padded(width + kLanes + 2 * kFar, kFar * kFar + kBias);
    std::vector<uint8_t> row_errors(width + kLanes);
    int16_t* squares = padded.data() + kFar;
    uint8_t* errors = row_errors.data();
    const uint8_t low = low_, high = high_;
    double total = 0;
    for (int y = 0; y < map_.height; ++y) {
      const uint8_t *column = columns_.at(0, y), *level = map_.at(0, y), *inside = truth_.at(0, y);
      uint8_t* misses = misses_.at(kRadius, y + kRadius);
#pragma omp simd
      for (int x = 0; x < width; ++x) {
        squares[x] = static_cast<int16_t>(column[x] * column[x] + kBias);
        errors[x] = (level[x] - low) & (inside[x] - 1);
        misses[x] = (high - level[x]) & -inside[x];
      }
      for (int x = 0; x < width; x += kLanes) {
        uint8_t any_error = 0;
        for (int i = 0; i < kLanes; ++i) any_error |= errors[x + i];
        const Lanes distances = squared_distances(squares + x, any_error != 0 ? kFar : kRadius + 1);
        if (any_error != 0) {
          double sum = 0;
#pragma omp simd reduction(+ : sum)
          for (int i = 0; i < kLanes; ++i) sum += errors[x + i] * weights[distances[i] - kBias];
          total += sum;
        }
        copy_misses_outwards(x, y, distances, squares);
      }
    }
    return total;
  }

  // The foreground's errors, each lowered to the Gaussian mean around it if that is less.
  double false_negatives() const {
    std::array<double, kRadius + 1> gauss;
    for (int i = 0; i <= kRadius; ++i) gauss[i] = std::exp(-i * i / 50.0);
    const double norm = 2 * std::accumulate(gauss.begin(), gauss.end(), 0.0) - 1;
    const double g0 = gauss[0] / norm, g1 = gauss[1] / norm, g2 = gauss[2] / norm, g3 = gauss[3] / norm;
    std::vector<double> line(misses_.width);
    double* v = line.data() + kRadius;
    const ptrdiff_t down = misses_.width;
    double total = 0;
    for (int y = 0; y < map_.height; ++y) {
      const uint8_t *inside = truth_.at(0, y), *m = misses_.at(kRadius, y + kRadius);
      const auto* first = static_cast<const uint8_t*>(std::memchr(inside, 1, map_.width));
      if (first == nullptr) continue;
      const int begin = first - inside, end = static_cast<const uint8_t*>(memrchr(inside, 1, map_.width)) - inside + 1;
#pragma omp simd
      for (int x = begin - kRadius; x < end + kRadius; ++x) {
        v[x] = g0 * m[x] + g1 * (m[x - down] + m[x + down]) + g2 * (m[x - 2 * down] + m[x + 2 * down]) +
               g3 * (m[x - 3 * down] + m[x + 3 * down]);
      }
      double sum = 0;
#pragma omp simd reduction(+ : sum)
      for (int x = begin; x < end; ++x) {
        const double mean =
            g0 * v[x] + g1 * (v[x - 1] + v[x + 1]) + g2 * (v[x - 2] + v[x + 2]) + g3 * (v[x - 3] + v[x + 3]);
        const double own = m[x] * inside[x];
        sum += mean < own ? mean : own;
      }
      total += sum;
    }
    return total;
  }

 private:
  // A background pixel that the Gaussian can reach takes the error of its nearest foreground pixel: of equally near
  // ones the leftmost, then the upper, as SciPy chooses.
  void copy_misses_outwards(int left, int y, const Lanes& distances, const int16_t* squares) {
    const auto in_reach = [](int16_t distance) { return (distance > kBias) & (distance <= kReach + kBias); };
    int16_t any = 0;
    for (int i = 0; i < kLanes; ++i) any |= in_reach(distances[i]);
    if (any == 0) return;
    for (int i = 0; i < std::min(kLanes, map_.width - left); ++i) {
      if (in_reach(distances[i]) == 0) continue;
      const int x = left + i;
      int dx = -kRadius - 1;
      while (squares[x + dx] + dx * dx != distances[i]) ++dx;
      const int dy = *columns_.at(x + dx, y);
      const int nearest_y = y >= dy && *truth_.at(x + dx, y - dy) != 0 ? y - dy : y + dy;
      *misses_.at(x + kRadius, y + kRadius) = high_ - *map_.at(x + dx, nearest_y);
    }
  }

  const Image& map_;
  const Image& truth_;
  int low_, high_;
  Image columns_;
  Image misses_;  // The foreground's errors in levels, within a border of zeros.
};

}  // namespace

double weighted_f_measure(const Image& map, int low, int high, const Image& truth, int64_t foreground) {
  WeightedErrors errors(map, low, high, truth);
  const double false_positives = errors.false_positives() / (high - low);
  const double true_positives = foreground - errors.false_negatives() / (high - low);
  // The harmonic mean of precision and recall, in a form that cannot divide by zero.
  return std::max(0.0, 2 * true_positives / (true_positives + false_positives + foreground));
}

}  // namespace fovea
