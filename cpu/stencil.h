#pragma once

// Which source pixels each output pixel of a convolution reads. Forward and transposed convolutions differ only here.

#include <algorithm>
#include <span>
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
  Stencil(const ConvGeometry& g, bool transposed)
      : batch(g.batch),
        source{g.in_height, g.in_width, g.in_channels},
        target{g.out_height, g.out_width, g.out_channels},
        source_step(g.stride),
        target_step(1) {
    if (transposed) {
      std::swap(source, target);
      std::swap(source_step, target_step);
    }
    zeros.resize(source.channels);
    for (int64_t top = 0; top < std::min<int64_t>(target_step.height, target.height); ++top) {
      for (int64_t left = 0; left < std::min<int64_t>(target_step.width, target.width); ++left) {
        Phase phase{top, left, ceil_div(target.height - top, target_step.height),
                    ceil_div(target.width - left, target_step.width)};
        for (int64_t tap = 0; tap < g.taps(); ++tap) {
          const int64_t dy = tap / g.kernel_width * g.dilation.height - g.padding.height,
                        dx = tap % g.kernel_width * g.dilation.width - g.padding.width;
          if (!transposed) {
            phase.taps.push_back({tap, dy, dx});
          } else if ((top - dy) % g.stride.height == 0 && (left - dx) % g.stride.width == 0) {
            phase.taps.push_back({tap, (top - dy) / g.stride.height, (left - dx) / g.stride.width});
          }
        }
        if (transposed) std::reverse(phase.taps.begin(), phase.taps.end());  // so that sources come in memory order
        phases.push_back(std::move(phase));
      }
    }
  }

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

  // With few channels, kernels first copy each pixel's patch: the `width` channels from `channel` on of all its taps,
  // side by side. This does so for `count` pixels from `first` on, and may write a vector beyond the last patch.
  template <typename T>
  void copy_patches(const T* images, const Phase& phase, int64_t first, int64_t count, int64_t channel, int64_t width,
                    T* patches, int64_t stride) const {
    const int64_t taps = std::ssize(phase.taps);
    if (taps == 0) return;
    // A run of taps that are neighbours in memory is copied at once. Taps are listed from top left to bottom right.
    int64_t run = 1;
    while (width == source.channels && run < taps && phase.taps[run].dx == phase.taps[0].dx + run) ++run;
    const Phase::Tap corner = phase.taps[0], far_corner = phase.taps.back();
    Scratch scratch;
    const std::span run_offsets(scratch.take<int64_t>(taps / run), taps / run);  // from the corner
    for (size_t i = 0; i < run_offsets.size(); ++i) {
      const Phase::Tap& tap = phase.taps[i * run];
      run_offsets[i] = ((tap.dy - corner.dy) * source.width + tap.dx - corner.dx) * source.channels;
    }
    const auto append = [=](T* to, const T* from, int64_t size) {
      for (int64_t c = 0; c < size; c += kVectorBytes / sizeof(T))
        store_lanes<4>(to + c, load_lanes<Words, sizeof(T)>(from + channel + c, size - c), kLanes);
      return to + size;
    };
    const int64_t pixel_step = source_step.width * source.channels;
    for (int64_t row = 0; row < count;) {
      const Pixel at = pixel(phase, first + row);
      const T* start = source_pixel<T>(images, nullptr, at, corner);
      const bool is_inside = start != nullptr && source_pixel<T>(images, nullptr, at, far_corner) != nullptr;
      // The patches that follow along the image's row need no test until one reaches its right edge.
      const int64_t last_inside = std::min((source.width - 1 - far_corner.dx) / source_step.width, phase.width - 1);
      const int64_t end = is_inside ? std::min(count, row + last_inside + 1 - at.x) : row + 1;
      for (; row < end; ++row) {
        T* to = patches + row * stride;
        if (is_inside) {
          for (const int64_t offset : run_offsets) to = append(to, start + offset, run * width);
          start += pixel_step;
        } else {
          for (const Phase::Tap& tap : phase.taps) to = append(to, source_pixel(images, padding<T>(), at, tap), width);
        }
        if (stride > taps * width) *to = T{};
      }
    }
  }

  // Of some images that are worked through in `count` steps, roughly the part that comes after the steps `done`, for as
  // many steps. A kernel that reaches down from its pixel needs the part `rows_ahead` further on.
  template <typename T>
  Prefetcher following(const T* images, const ImageSize& size, Range done, int64_t count, int64_t rows_ahead,
                       int64_t calls) const {
    const double pixels_per_step = static_cast<double>(batch * size.height * size.width) / std::max<int64_t>(count, 1);
    const auto values = [&](int64_t steps) { return static_cast<int64_t>(steps * pixels_per_step) * size.channels; };
    return {images + values(done.end) + rows_ahead * size.width * size.channels,
            values(done.size()) * int64_t{sizeof(T)}, calls};
  }

  int64_t batch;
  ImageSize source, target;
  HeightWidth source_step, target_step;
  std::vector<Phase> phases;
  std::vector<float> zeros;
};

// A tile's pixels lie a dilation apart, so that they share their inputs. That many tiles interleave along an axis.
constexpr int64_t tiles_along(int64_t size, int64_t tile, int64_t dilation) {
  return size / (tile * dilation) * dilation + std::min(size % (tile * dilation), dilation);
}

// Tiles of kHeight x kWidth outputs, counted image by image and row by row. Several outputs need a stride of 1.
template <int kHeight, int kWidth, int kKernel>
struct Tiling {
  static constexpr int kTargets = kHeight * kWidth, kSources = (kHeight + kKernel - 1) * (kWidth + kKernel - 1);

  Tiling(const ConvGeometry& g, bool transposed)
      : stencil(g.is_pointwise() ? as_one_row(g) : g, transposed),
        spacing(kKernel > 1 ? g.dilation : 1),
        grid{0, 0, tiles_along(stencil.target.height, kHeight, spacing.height),
             tiles_along(stencil.target.width, kWidth, spacing.width)},
        count(stencil.pixel_count(grid)) {}

  static ConvGeometry as_one_row(ConvGeometry g) {
    g.in_width = g.out_width = g.in_height * g.in_width;
    g.in_height = g.out_height = 1;
    return g;
  }

  // Calls `visit(index, pixel)` for `kCount` pixels, `kAcross` to a row, from the tile's corner on.
  template <int kCount, int kAcross, typename Visit>
  FOVEA_INLINE void for_pixels(const Stencil::Pixel& tile, const Visit& visit) const {
    const HeightWidth step = kKernel > 1 ? spacing : 1;
    const int64_t top = tile.y / step.height * step.height * (kHeight - 1) + tile.y;
    const int64_t left = tile.x / step.width * step.width * (kWidth - 1) + tile.x;
    FOVEA_UNROLL
    for (int i = 0; i < kCount; ++i)
      visit(i, {tile.image, top + i / kAcross * step.height, left + i % kAcross * step.width});
  }

  template <typename T>
  FOVEA_INLINE void list_sources(const T* images, const Stencil::Pixel& tile, const T** __restrict sources,
                                 int64_t tap = 0) const {
    for_pixels<kSources, kWidth + kKernel - 1>(tile, [&](int i, Stencil::Pixel pixel) FOVEA_INLINE_LAMBDA {
      sources[i] = stencil.source_pixel(images, stencil.padding<T>(), pixel, stencil.phases[0].taps[tap]);
    });
  }

  // An output beyond the image starts where the first does if `repeats`, and otherwise at -1.
  FOVEA_INLINE void list_targets(const Stencil::Pixel& tile, bool repeats, int64_t* __restrict starts) const {
    for_pixels<kTargets, kWidth>(tile, [&](int i, Stencil::Pixel pixel) FOVEA_INLINE_LAMBDA {
      starts[i] = stencil.target_start_if_inside(stencil.phases[0], pixel);
      if (repeats && starts[i] < 0) starts[i] = starts[0];
    });
  }

  template <typename T>
  Prefetcher following(Range tiles, const T* images, const ImageSize& size, int64_t calls) const {
    return stencil.following(images, size, tiles, count, kKernel > 1 ? kHeight : 0, calls);
  }

  Stencil stencil;
  HeightWidth spacing;
  Phase grid;
  int64_t count;
};

}  // namespace fovea::cpu
