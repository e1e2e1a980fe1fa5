#include <cmath>

#include "fovea/cpu/kernels.h"
#include "fovea/cpu/parallel.h"
#include "fovea/cpu/simd.h"

namespace fovea::cpu {
namespace {

struct Image {
  int64_t height, width, channels;

  int64_t size() const { return height * width * channels; }
};

// The four pixels around the point that an output pixel is sampled at. One outside the image weighs nothing.
template <typename Real>
struct Corners {
  int count = 0;
  int64_t start[4];
  Real weight[4];

  Corners(const Image& image, const Real* matrix, int64_t out_y, int64_t out_x) {
    const Real u = Real(2 * out_x + 1) / image.width - 1, v = Real(2 * out_y + 1) / image.height - 1;
    const Real x = ((matrix[0] * u + matrix[1] * v + matrix[2] + 1) * image.width - 1) / 2;
    const Real y = ((matrix[3] * u + matrix[4] * v + matrix[5] + 1) * image.height - 1) / 2;
    if (!(x > -1 && x < image.width && y > -1 && y < image.height)) return;
    const auto left = static_cast<int64_t>(std::floor(x)), top = static_cast<int64_t>(std::floor(y));
    for (int64_t row = std::max<int64_t>(top, 0); row < std::min(top + 2, image.height); ++row) {
      for (int64_t column = std::max<int64_t>(left, 0); column < std::min(left + 2, image.width); ++column) {
        start[count] = (row * image.width + column) * image.channels;
        weight[count++] = (1 - std::abs(y - row)) * (1 - std::abs(x - column));
      }
    }
  }
};

template <typename T>
void sample(int64_t batch, const Image& image, const T* input, const Wide<T>* matrices, T* output) {
  parallel_ranges(batch * image.height, 16 * image.width, [&](Range rows) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const int64_t n = row / image.height;
      const T* from = input + n * image.size();
      for (int64_t x = 0; x < image.width; ++x) {
        const Corners corners(image, matrices + 6 * n, row - n * image.height, x);
        for_vectors<T>(image.channels, [&](int64_t c, auto count) {
          Vector<T> total{};
          for (int i = 0; i < corners.count; ++i) total += corners.weight[i] * load(from + corners.start[i] + c, count);
          store(output + (row * image.width + x) * image.channels + c, total, count);
        });
      }
    }
  });
}

template <typename T>
void spread(int64_t batch, const Image& image, const T* input, const Wide<T>* matrices, T* output) {
  parallel_for(batch, [&](int64_t n) {
    Scratch scratch;
    auto* totals = scratch.take<Wide<T>>(image.size());
    std::fill_n(totals, image.size(), 0);
    for (int64_t pixel = 0; pixel < image.height * image.width; ++pixel) {
      const Corners corners(image, matrices + 6 * n, pixel / image.width, pixel % image.width);
      const T* from = input + n * image.size() + pixel * image.channels;
      for (int i = 0; i < corners.count; ++i) {
        for (int64_t c = 0; c < image.channels; ++c) totals[corners.start[i] + c] += corners.weight[i] * from[c];
      }
    }
    convert(totals, output + n * image.size(), image.size());
  });
}

}  // namespace

CpuKernel kernel(const AffineWarp& warp, const Specs& inputs) {
  const Shape& shape = inputs[0].shape;
  return visit_floating(inputs[0].dtype, [&]<typename T>(T) -> CpuKernel {
    return [shape, run = warp.transposed ? spread<T> : sample<T>](const KernelArgs& args) {
      run(shape[0], {shape[1], shape[2], shape[3]}, args.in<T>(0), args.in<Wide<T>>(1), args.out<T>());
    };
  });
}

}  // namespace fovea::cpu
