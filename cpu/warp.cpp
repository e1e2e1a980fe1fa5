#include <cmath>

#include "fovea/cpu/kernels.h"

namespace fovea::cpu {
namespace {

struct Image {
  int64_t height, width, channels;

  int64_t size() const { return height * width * channels; }
};

// The four pixels around the point that an output pixel is sampled at. One outside the image weighs nothing.
template <typename Real>
struct Corners {
  int64_t start[4];
  Real weight[4];
};

template <typename Real, typename Body>
FOVEA_INLINE void for_row(const Image image, const Real* matrix, int64_t out_y, const Body& body) {
  const Real width = image.width, height = image.height, u = 1 / width - 1, v = (2 * out_y + 1) / height - 1;
  const Real first_x = ((matrix[0] * u + matrix[1] * v + matrix[2] + 1) * width - 1) / 2, step_x = matrix[0];
  const Real first_y = ((matrix[3] * u + matrix[4] * v + matrix[5] + 1) * height - 1) / 2,
             step_y = matrix[3] * height / width;
  for (int64_t out_x = 0; out_x < image.width; ++out_x) {
    const Real x = first_x + step_x * out_x, y = first_y + step_y * out_x;
    const bool is_near = x > -1 && x < width && y > -1 && y < height;
    const int64_t left = is_near ? static_cast<int64_t>(std::floor(x)) : -2,
                  top = is_near ? static_cast<int64_t>(std::floor(y)) : -2;
    const Real across = x - std::floor(x), down = y - std::floor(y);
    Corners<Real> corners;
    FOVEA_UNROLL
    for (int i = 0; i < 4; ++i) {
      const uint64_t row = top + i / 2, column = left + i % 2;
      const bool is_inside = row < image.height && column < image.width;
      corners.start[i] = is_inside ? (row * image.width + column) * image.channels : 0;
      corners.weight[i] = is_inside ? (i / 2 ? down : 1 - down) * (i % 2 ? across : 1 - across) : 0;
    }
    body(out_x, corners);
  }
}

template <typename T>
void sample(int64_t batch, const Image& image, const T* input, const Wide<T>* matrices, T* output) {
  parallel_ranges(batch * image.height, 16 * image.width, [&](Range rows) {
    const int64_t channels = image.channels;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const T* from = input + row / image.height * image.size();
      T* to = output + row * image.width * channels;
      for_row(image, matrices + row / image.height * 6, row % image.height, [=](int64_t x, const auto& corners) {
        for (int64_t c = 0; c < channels; ++c) {
          Wide<T> total = 0;
          FOVEA_UNROLL
          for (int i = 0; i < 4; ++i)
            total += corners.weight[i] == 0 ? 0 : corners.weight[i] * from[corners.start[i] + c];
          to[x * channels + c] = static_cast<T>(total);
        }
      });
    }
  });
}

}  // namespace

CpuKernel kernel(const AffineWarp& /*warp*/, const Specs& inputs) {
  const Shape& shape = inputs[0].shape;
  return visit_floating(inputs[0].dtype, [&]<typename T>(T) -> CpuKernel {
    return [shape](const KernelArgs& args) {
      sample(shape[0], {shape[1], shape[2], shape[3]}, args.in<T>(0), args.in<Wide<T>>(1), args.out<T>());
    };
  });
}

}  // namespace fovea::cpu
