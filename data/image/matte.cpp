// The network knows what the object is, but places its edge only to within several pixels of a large photo. So each
// pixel that the network is unsure of is compared with the colours of the object and of the background near it. That
// decides its side, tells how much of each it mixes, and gives the object's own colour there. The colours are gathered
// at the network's size, which is quick and evens out noise. Only the mix is measured at the photo's size.

#include <algorithm>
#include <cmath>

#include "fovea/base/error.h"
#include "fovea/base/workers.h"
#include "fovea/data/image/cutout.h"
#include "fovea/data/image/saliency.h"

namespace fovea {
namespace {

constexpr float kSure = 3;        // Beyond this logit, a pixel is solid or clear whatever its colour.
constexpr float kColourVote = 2;  // The most that a place's colour, or a pixel's mix, adds to its logit.
constexpr float kAlike = 14;      // In a vote, colours within about this many levels count as the same.
constexpr float kDistinct = 60;   // Colours about this many levels apart count as clearly different.
constexpr float kNoise = 0.1F;    // An alpha this close to 0 or 1 is taken to be 0 or 1.
constexpr float kLittle = 0.02F;  // A smaller share of the neighbours than this settles nothing.
constexpr int kRadius = 8;        // How far around colours are gathered, in the network's pixels.

using Rgb = std::array<float, 3>;

float unit(float value) { return std::clamp(value, 0.0F, 1.0F); }

float squared(float value) { return value * value; }

uint8_t rounded(float level) { return static_cast<int>(2 * level + 1) / 2; }

// What lies around a place near the edge.
struct Surroundings {
  Rgb front{};         // The object's colour there,
  Rgb back{};          // and the background's.
  float vote = 0;      // From -1, if the place's colour is only found in the background, to 1 for the object.
  float evidence = 0;  // From 0 to 1: whether there was enough of both sides to tell.

  void add(const Surroundings& other, float weight) {
    for (int c = 0; c < 3; ++c) {
      front[c] += weight * other.front[c];
      back[c] += weight * other.back[c];
    }
    vote += weight * other.vote;
    evidence += weight * other.evidence;
  }
};

// The neighbours of a pixel that lie on one side of the edge.
class Side {
 public:
  // `offset` is the neighbour's colour minus the pixel's. `nearness` adds up to 1 over all the neighbours.
  void add(const Rgb& offset, float nearness, float sureness) {
    const float distance = squared(offset[0]) + squared(offset[1]) + squared(offset[2]);
    const auto within = [&](float levels) { return squared(squared(levels) / (squared(levels) + distance)); };
    amount_ += nearness * sureness;
    alike_ += nearness * sureness * within(kAlike);
    // Unsure neighbours are mixed themselves, so they hardly count for the side's colour. Those like the pixel count
    // most, so that of two colours in the background the one that touches the edge here is found.
    const float weight = nearness * squared(squared(sureness)) * within(kDistinct);
    weights_ += weight;
    for (int c = 0; c < 3; ++c) offsets_[c] += weight * offset[c];
  }

  float evidence() const { return unit(amount_ / kLittle); }
  // The share of this side that has the pixel's colour.
  float likeness() const { return alike_ / (amount_ + kLittle / 4); }
  Rgb colour(const uint8_t* pixel) const {
    return {pixel[0] + offsets_[0] / weights_, pixel[1] + offsets_[1] / weights_, pixel[2] + offsets_[2] / weights_};
  }

 private:
  float amount_ = 0, alike_ = 0, weights_ = 1e-20F;
  Rgb offsets_{};
};

Surroundings survey(const ObjectView& view, int x, int y) {
  const int size = view.square.width;
  const uint8_t* pixel = view.square.at(x, y);
  Side front, back;
  // Every second row and column is enough, and nearness falls to 0 at the window's rim.
  for (int v = std::max(0, y - kRadius + 1); v < std::min(size, y + kRadius); v += 2) {
    for (int u = std::max(0, x - kRadius + 1); u < std::min(size, x + kRadius); u += 2) {
      const float logit = view.logits[v * size + u];
      const uint8_t* other = view.square.at(u, v);
      const Rgb offset = {1.0F * other[0] - pixel[0], 1.0F * other[1] - pixel[1], 1.0F * other[2] - pixel[2]};
      const float nearness = (kRadius - std::abs(u - x)) * (kRadius - std::abs(v - y)) / squared(squared(kRadius) / 2);
      (logit > 0 ? front : back).add(offset, nearness, unit(std::abs(logit) / kSure));
    }
  }
  const float vote = (front.likeness() - back.likeness()) / (front.likeness() + back.likeness() + kLittle);
  return {front.colour(pixel), back.colour(pixel), vote, std::min(front.evidence(), back.evidence())};
}

// The surroundings of every pixel of the view from which an unsure pixel of the photo may be interpolated.
std::vector<Surroundings> survey_edge(const ObjectView& view, int threads) {
  const int size = view.square.width;
  const LogitRange range = range_nearby(view.logits, size, 1);
  std::vector<Surroundings> all(view.logits.size());
  for_each_task(size, threads, [&](size_t y) {
    for (size_t x = 0, i = y * size; x < size; ++x, ++i) {
      if (range.least[i] < kSure && range.most[i] > -kSure) all[i] = survey(view, x, y);
    }
  });
  return all;
}

// Gives the alpha of an unsure pixel, and takes the background's share out of its colour. `ramp` is the range of
// logits over which alpha rises where the colours tell nothing.
float unmix(Rgb& pixel, float logit, float ramp, const Surroundings& around) {
  // A mixed pixel lies on the line from the background's colour to the object's. `mix` is its place on that line, and
  // the other three are squared distances.
  float length = 0, along = 0, away = 0;
  for (int c = 0; c < 3; ++c) {
    const float line = around.front[c] - around.back[c], offset = pixel[c] - around.back[c];
    length += line * line;
    along += line * offset;
    away += offset * offset;
  }
  const float mix = unit(along / (length + 1e-3F)), off_line = away - 2 * mix * along + squared(mix) * length;
  // The mix is trusted where the sides differ, the pixel is near the line, and the network is unsure.
  const float clarity = length / (length + squared(kDistinct) + 8 * off_line);
  const float trust = around.evidence * clarity * unit(2 * (1 - std::abs(logit) / kSure));
  const float decided = unit(0.5F + (logit + kColourVote * (around.vote + trust * (2 * mix - 1))) / ramp);
  const float share = decided + trust * (mix - decided), alpha = unit((share - kNoise) / (1 - 2 * kNoise));
  // The object's colour, plus what the mix leaves unexplained (Forte and Pitie, 2021). A solid pixel stays as it is.
  for (int c = 0; alpha < 1 && c < 3; ++c) {
    const float unexplained = pixel[c] - share * around.front[c] - (1 - share) * around.back[c];
    pixel[c] = std::clamp(around.front[c] + share * unexplained, 0.0F, 255.0F);
  }
  return alpha;
}

}  // namespace

Image matte(const Photo& photo, const ObjectView& view, int threads) {
  const Box& box = view.box;
  const int size = view.square.width;
  if (photo.rgb.channels != 3 || box.left + box.width > photo.rgb.width || box.top + box.height > photo.rgb.height ||
      !(photo.alpha.empty() || photo.alpha.same_size(photo.rgb))) {
    fail("a cut-out needs an RGB photo, and a view and any alpha of that same photo");
  }
  const ResizedLogits resized(view.logits, size, box.width, box.height);
  const std::vector<Surroundings> surveyed = survey_edge(view, threads);
  const auto around = [&](int x, int y) {
    const ResizedLogits::Between &column = resized.columns[x], &row = resized.rows[y];
    Surroundings mean;
    mean.add(surveyed[row.low * size + column.low], (1 - row.weight) * (1 - column.weight));
    mean.add(surveyed[row.low * size + column.high], (1 - row.weight) * column.weight);
    mean.add(surveyed[row.high * size + column.low], row.weight * (1 - column.weight));
    mean.add(surveyed[row.high * size + column.high], row.weight * column.weight);
    return mean;
  };
  // At an edge, logits rise by about 2 in a pixel of the network's. So alpha takes at least a pixel of the photo's.
  const float ramp = std::clamp(2 * size / std::sqrt(1.0F * box.width * box.height), 0.5F, kSure);
  Image cut(photo.rgb.width, photo.rgb.height, 4);
  for_each_task(box.height, threads, [&](size_t task) {
    const int y = static_cast<int>(task);
    const std::vector<float> logits = resized.row(y);
    const uint8_t* in = photo.rgb.at(box.left, box.top + y);
    const uint8_t* visible = photo.alpha.empty() ? nullptr : photo.alpha.at(box.left, box.top + y);
    uint8_t* out = cut.at(box.left, box.top + y);
    for (int x = 0; x < box.width; ++x, in += 3, out += 4) {
      if (logits[x] <= -kSure) continue;
      for (int c = 0; c < 3; ++c) out[c] = in[c];
      out[3] = visible != nullptr ? visible[x] : 255;
      if (logits[x] < kSure) {
        Rgb pixel = {1.0F * in[0], 1.0F * in[1], 1.0F * in[2]};
        out[3] = rounded(out[3] * unmix(pixel, logits[x], ramp, around(x, y)));
        for (int c = 0; c < 3; ++c) out[c] = rounded(pixel[c]);
      }
      if (out[3] == 0) std::fill_n(out, 3, 0);
    }
  });
  return cut;
}

}  // namespace fovea
