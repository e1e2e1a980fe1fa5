#include "examples/demo/synthetic.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>

#include "fovea/base/error.h"
#include "fovea/base/file.h"
#include "fovea/base/workers.h"
#include "fovea/data/image/image_file.h"

namespace fovea {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

using Paint = std::array<double, 3>;

// The standard fixes the engine's output but not the distributions', so numbers are scaled here.
class Draw {
 public:
  Draw(uint64_t seed, int index) {
    std::seed_seq sequence{seed, seed >> 32, static_cast<uint64_t>(index)};
    engine_.seed(sequence);
  }
  double operator()(double low, double high) { return low + (high - low) * std::ldexp(engine_(), -32); }
  Paint paint() { return {(*this)(25, 230), (*this)(25, 230), (*this)(25, 230)}; }

  Paint paint_unlike(const Paint& other) {
    for (;;) {
      const Paint drawn = paint();
      if (std::hypot(drawn[0] - other[0], drawn[1] - other[1], drawn[2] - other[2]) > 110) return drawn;
    }
  }

 private:
  std::mt19937 engine_;
};

// Lengths are shares of the picture's side.
struct Stripes {
  Stripes(Draw& draw, double frequency)
      : across(kTurn * draw(-frequency, frequency)),
        down(kTurn * draw(-frequency, frequency)),
        phase(draw(0, kTurn)),
        depth(draw(4, 16)) {}
  double operator()(double x, double y) const { return depth * std::sin(across * x + down * y + phase); }

  double across, down, phase, depth;
};

struct Blob {
  Blob(Draw& draw, const Paint& ground, double margin, double largest)
      : x(draw(margin, 1 - margin)),
        y(draw(margin, 1 - margin)),
        radius(draw(largest / 2, largest)),
        lobes(std::floor(draw(2, 6))),
        lobe_depth(draw(0.05, 0.3)),
        angle(draw(0, kTurn)),
        paint(draw.paint_unlike(ground)),
        stripes(draw, 10) {}

  // How far inside the outline a point lies; negative outside.
  double depth_at(double px, double py) const {
    const double outline = radius * (1 + lobe_depth * std::sin(lobes * std::atan2(py - y, px - x) + angle));
    return outline - std::hypot(px - x, py - y);
  }

  double x, y, radius, lobes, lobe_depth, angle;
  Paint paint;
  Stripes stripes;
};

void mix(Paint& paint, const Paint& other, double shade, double share) {
  for (int c = 0; c < 3; ++c) paint[c] += share * (other[c] + shade - paint[c]);
}

uint8_t to_level(double value) { return std::lround(std::clamp(value, 0.0, 255.0)); }

// By their pixels, since two versions of a JPEG encoder round a little differently.
bool same_picture(const Image& a, const Image& b) {
  if (!a.same_size(b)) return false;
  size_t difference = 0;
  for (size_t i = 0; i < a.pixels.size(); ++i) difference += std::abs(a.pixels[i] - b.pixels[i]);
  return difference < 2 * a.pixels.size();
}

void write_once(const std::filesystem::path& path, const std::string& bytes) {
  if (!std::filesystem::exists(path)) return write_file(path, bytes, Durable::no);
  if (read_file(path) != bytes &&
      (path.extension() != ".jpg" || !same_picture(read_photo(path).rgb, decode_photo(bytes).rgb))) {
    fail("{} exists and holds another picture: choose an empty folder", path.string());
  }
}

}  // namespace

SyntheticPair synthetic_pair(uint64_t seed, int index, int size) {
  if (size < 8) fail("synthetic pictures are at least 8 pixels a side, not {}", size);
  Draw draw(seed, index);
  const int width = static_cast<int>(size * draw(0.85, 1.25)), height = static_cast<int>(size * draw(0.85, 1.1));
  const Paint ground = draw.paint();
  const Stripes coarse(draw, 2), fine(draw, 10);
  std::vector<Blob> blotches, shapes;
  for (int i = static_cast<int>(draw(2, 5)); i > 0; --i) blotches.emplace_back(draw, ground, 0, 0.3);
  for (int i = draw(0, 1) < 0.3 ? 2 : 1; i > 0; --i) shapes.emplace_back(draw, ground, 0.2, 0.28);

  SyntheticPair pair{Image(width, height, 3), Image(width, height, 1)};
  for (int row = 0; row < height; ++row) {
    for (int column = 0; column < width; ++column) {
      const double x = (column + 0.5) / width, y = (row + 0.5) / height;
      Paint paint = ground;
      for (const Blob& blotch : blotches) {
        const double distance = std::hypot(x - blotch.x, y - blotch.y) / blotch.radius;
        mix(paint, blotch.paint, 0, 0.7 * std::exp(-distance * distance));
      }
      mix(paint, paint, 2 * coarse(x, y) + fine(x, y), 1);
      double covered = 0;
      for (const Blob& shape : shapes) {
        const double cover = std::clamp(shape.depth_at(x, y) * size + 0.5, 0.0, 1.0);
        mix(paint, shape.paint, shape.stripes(x, y), cover);
        covered += cover * (1 - covered);
      }
      for (int c = 0; c < 3; ++c) pair.rgb.at(column, row)[c] = to_level(paint[c] + draw(-8, 8));
      *pair.mask.at(column, row) = to_level(255 * covered);
    }
  }
  return pair;
}

void write_synthetic_set(const std::filesystem::path& folder, const SyntheticOptions& options) {
  if (options.count < 1) fail("a synthetic set needs at least one pair");
  for_each_task(options.count, 0, [&](size_t i) {
    const SyntheticPair pair = synthetic_pair(options.seed, static_cast<int>(i), options.size);
    write_once(folder / "images" / fmt::format("{:05}.jpg", i), encode_jpeg(pair.rgb, 92));
    write_once(folder / "masks" / fmt::format("{:05}.png", i), encode_png(pair.mask));
  });
}

}  // namespace fovea
