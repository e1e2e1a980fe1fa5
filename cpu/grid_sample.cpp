// Bilinear sampling at given points, vectorised over channels. Points are located a block at a time, in a loop that is
// vectorised over them, since with few channels that is most of the work.

#include <algorithm>
#include <cmath>

#include "fovea/cpu/kernels.h"

namespace fovea::cpu {
namespace {

struct Sizes {
  int64_t batch, height, width, channels, points;  // the points of one image

  int64_t image_size() const { return height * width * channels; }
};

template <typename Real>
struct Point {
  int64_t index;      // among the points of all images
  int32_t left, top;  // the first of the four pixels around it
  Real across, down;  // how far it lies from that pixel

  Real weight(int corner) const { return (corner % 2 ? across : 1 - across) * (corner / 2 ? down : 1 - down); }
  // Where a corner's channels start in its image, or -1 unless it lies within the width and within `rows`.
  int64_t start(int corner, const Sizes& s, Range rows) const {
    const int64_t row = top + corner / 2, column = left + corner % 2;
    const bool is_inside =
        static_cast<uint64_t>(row - rows.begin) < rows.size() && static_cast<uint64_t>(column) < s.width;
    return is_inside ? (row * s.width + column) * s.channels : -1;
  }
};

template <typename Real, typename Body>
FOVEA_INLINE void for_points(const Sizes& s, const Real* grid, Range points, const Body& body) {
  constexpr int64_t kBlock = 128;
  const Real width = s.width, height = s.height;
  int32_t left[kBlock], top[kBlock];
  Real across[kBlock], down[kBlock];
  for (int64_t first = points.begin; first < points.end; first += kBlock) {
    const int64_t count = std::min(kBlock, points.end - first);
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      const Real x = ((grid[2 * (first + i)] + 1) * width - 1) / 2, column = std::floor(x);
      const Real y = ((grid[2 * (first + i) + 1] + 1) * height - 1) / 2, row = std::floor(y);
      across[i] = x - column;
      down[i] = y - row;
      // A point that is far away, or not a number, gets pixels just outside the image.
      left[i] = static_cast<int32_t>(column >= -1 && column < width ? column : -2);
      top[i] = static_cast<int32_t>(row >= -1 && row < height ? row : -2);
    }
    for (int64_t i = 0; i < count; ++i) body(Point<Real>{first + i, left[i], top[i], across[i], down[i]});
  }
}

// Calls `body(point, pixels)` for every point, on all threads. A pixel outside the image reads as zeros.
template <typename T, typename Body>
void for_points_with_pixels(const Sizes s, const KernelArgs& args, const Body& body) {
  const std::vector<T> zeros(s.channels, T{});
  parallel_ranges(s.batch * s.points, 4 * std::max<int64_t>(s.channels, 8), [&](Range range) {
    for (int64_t n = range.begin / s.points; n * s.points < range.end; ++n) {
      const T *image = args.in<T>(0) + n * s.image_size(), *outside = zeros.data();
      const Range own{std::max(range.begin, n * s.points), std::min(range.end, (n + 1) * s.points)};
      for_points(s, args.in<Wide<T>>(1), own, [=](const Point<Wide<T>>& point) FOVEA_INLINE_LAMBDA {
        const T* pixels[4];
        FOVEA_UNROLL
        for (int i = 0; i < 4; ++i) {
          const int64_t start = point.start(i, s, {0, s.height});
          pixels[i] = start < 0 ? outside : image + start;
        }
        body(point, pixels);
      });
    }
  });
}

template <typename T>
void sample(const Sizes s, const KernelArgs& args) {
  const auto blend = [channels = s.channels, output = args.out<T>()](const auto& point, const T* const* pixels)
                         FOVEA_INLINE_LAMBDA {
                           for_vectors<T>(channels, [&](int64_t c, auto count) FOVEA_INLINE_LAMBDA {
                             Vector<T> total{};
                             FOVEA_UNROLL
                             for (int i = 0; i < 4; ++i) total += point.weight(i) * load(pixels[i] + c, count);
                             store(output + point.index * channels + c, total, count);
                           });
                         };
  for_points_with_pixels<T>(s, args, blend);
}

template <typename T>
void grid_gradient(const Sizes s, const KernelArgs& args) {
  const auto differentiate = [s, incoming = args.in<T>(2), grads = args.out<Wide<T>>()](
                                 const auto& point, const T* const* pixels) FOVEA_INLINE_LAMBDA {
    Vector<T> along_x{}, along_y{};
    for_vectors<T>(s.channels, [&](int64_t c, auto count) FOVEA_INLINE_LAMBDA {
      const auto at = [&](int corner) { return load(pixels[corner] + c, count); };
      const Vector<T> g = load(incoming + point.index * s.channels + c, count);
      along_x += g * ((at(1) - at(0)) * (1 - point.down) + (at(3) - at(2)) * point.down);
      along_y += g * ((at(2) - at(0)) * (1 - point.across) + (at(3) - at(1)) * point.across);
    });
    grads[2 * point.index] = sum_lanes(along_x) * s.width / 2;
    grads[2 * point.index + 1] = sum_lanes(along_y) * s.height / 2;
  };
  for_points_with_pixels<T>(s, args, differentiate);
}

// Each task owns a band of one image's rows, and goes through all of that image's points. So no two threads add to one
// pixel, and the order of each sum is that of the points.
template <typename T>
void image_gradient(const Sizes s, const KernelArgs& args) {
  const int64_t bands =
      ceil_div(std::min<int64_t>(task_count(s.batch * s.points, s.channels) + 1, thread_count()), s.batch);
  parallel_for(s.batch * bands, [&](int64_t task) {
    const int64_t n = task / bands, row_size = s.width * s.channels;
    const Range rows = part_of(s.height, bands, task % bands);
    const T* incoming = args.in<T>(0);
    Wide<T>* image = args.out<Wide<T>>() + n * s.image_size();
    std::fill_n(image + rows.begin * row_size, rows.size() * row_size, 0);
    const auto spread = [=](const Point<Wide<T>>& point) FOVEA_INLINE_LAMBDA {
      const T* g = incoming + point.index * s.channels;
      FOVEA_UNROLL
      for (int i = 0; i < 4; ++i) {
        const int64_t start = point.start(i, s, rows);
        if (start < 0) continue;
        Wide<T>* pixel = image + start;
        const Wide<T> weight = point.weight(i);
        // Part of a vector would be slow here: the next point's load must wait for a partial store to finish.
        int64_t c = 0;
        for (; c + kLanesOf<T> <= s.channels; c += kLanesOf<T>)
          store(pixel + c, load(pixel + c) + weight * load(g + c));
        for (; c < s.channels; ++c) pixel[c] += weight * g[c];
      }
    };
    for_points(s, args.in<Wide<T>>(1), {n * s.points, (n + 1) * s.points}, spread);
  });
}

Sizes sizes_of(const Shape& image, const Shape& grid) {
  return {image[0], image[1], image[2], image[3], grid[1] * grid[2]};
}

}  // namespace

CpuKernel kernel(const GridSample& /*op*/, const Specs& inputs) {
  const auto run = visit_floating(inputs[0].dtype, []<typename T>(T) { return &sample<T>; });
  return std::bind_front(run, sizes_of(inputs[0].shape, inputs[1].shape));
}

CpuKernel kernel(const GridSampleGridGrad& /*op*/, const Specs& inputs) {
  const auto run = visit_floating(inputs[0].dtype, []<typename T>(T) { return &grid_gradient<T>; });
  return std::bind_front(run, sizes_of(inputs[0].shape, inputs[1].shape));
}

CpuKernel kernel(const GridSampleImageGrad& op, const Specs& inputs) {
  const auto run = visit_floating(inputs[0].dtype, []<typename T>(T) { return &image_gradient<T>; });
  return std::bind_front(run, sizes_of(op.infer(inputs)[0].shape, inputs[1].shape));
}

}  // namespace fovea::cpu
