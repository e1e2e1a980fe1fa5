#pragma once

// Which source pixels each output pixel of a convolution reads. Forward and transposed convolutions differ only here.

#include <vector>

#include "fovea/cpu/parallel.h"
#include "fovea/ops/convolution.h"

namespace fovea::cpu {

struct ImageSize {
  int64_t height, width, channels;
};

// Output pixels on a regular grid that all use the same taps. A forward convolution is one phase; a transposed one
// with stride s is s x s phases, which skip the taps that would meet only zeros.
struct Phase {
  struct Tap {
    int64_t index;  // in the weights
    int64_t dy, dx;
  };

  int64_t top, left, height, width;
  std::vector<Tap> taps;
};

struct Stencil {
  Stencil(const ConvGeometry& geometry, bool transposed);

  struct Pixel {
    int64_t image, y, x;  // on its phase's grid
  };

  int64_t pixel_count(const Phase& phase) const { return batch * phase.height * phase.width; }
  static Pixel pixel(const Phase& phase, int64_t index) {
    return {index / (phase.height * phase.width), index / phase.width % phase.height, index % phase.width};
  }
  static void advance(const Phase& phase, Pixel& pixel) {
    if (++pixel.x < phase.width) return;
    pixel.x = 0;
    if (++pixel.y == phase.height) pixel = {pixel.image + 1, 0, 0};
  }

  int64_t target_start(const Phase& phase, const Pixel& pixel) const {
    const int64_t y = phase.top + pixel.y * target_step.height, x = phase.left + pixel.x * target_step.width;
    return ((pixel.image * target.height + y) * target.width + x) * target.channels;
  }

  int64_t target_start_if_inside(const Phase& phase, const Pixel& pixel) const {
    return pixel.y < phase.height && pixel.x < phase.width ? target_start(phase, pixel) : -1;
  }

  // `padding` holds a pixel of zeros.
  template <typename T>
  const T* source_pixel(const T* images, const T* padding, const Pixel& pixel, const Phase::Tap& tap) const {
    const uint64_t y = pixel.y * source_step.height + tap.dy, x = pixel.x * source_step.width + tap.dx;
    return y < source.height && x < source.width
               ? images + ((pixel.image * source.height + y) * source.width + x) * source.channels
               : padding;
  }

  template <typename T>
  const T* padding() const {
    return reinterpret_cast<const T*>(zeros.data());
  }

  int64_t batch;
  ImageSize source, target;
  HeightWidth source_step, target_step;
  std::vector<Phase> phases;
  std::vector<float> zeros;
};

}  // namespace fovea::cpu
