// Depthwise convolutions, vectorised over channels. At stride 1 they go over tiles of outputs in a row, a dilation
// apart, which share their weights and, under a kernel that is 3 wide, their inputs. Others go pixel by pixel.

#include "fovea/cpu/kernels.h"
#include "fovea/cpu/stencil.h"
#include "fovea/cpu/vector_math.h"

namespace fovea::cpu {
namespace {

constexpr int kTileWidth = kVectorBytes == 64 ? 8 : 4;  // AVX-512 has twice the registers

// Calls `body.operator()<vectors>(first, count of the last vector)` for all of `size` channels. With many channels a
// tile's pixels evict each other from the cache, so each cache line is used up at once.
template <typename T, typename Body>
FOVEA_INLINE void for_lines(int64_t size, const Body& body) {
  constexpr int kVectors = kLanes * sizeof(T) < 64 ? 2 : 1;
  int64_t first = 0;
  for (; first + kVectors * kLanes <= size; first += kVectors * kLanes)
    body.template operator()<kVectors>(first, kLanes);
  for (; first < size; first += kLanes) body.template operator()<1>(first, size - first);
}

// A tile has kWidth outputs, and the kernel's taps come kAcross at a time.
template <typename T, int kWidth, int kAcross>
class Depthwise {
 public:
  Depthwise(const ConvGeometry& g, bool transposed)
      : stencil_(g, transposed),
        channels_(g.in_channels),
        taps_(g.taps()),
        spacing_(kWidth > 1 ? g.dilation.width : 1) {}

  // The weights are [taps, channels].
  void convolve(Epilogue settings, const KernelArgs& args) const {
    for (const Phase& phase : stencil_.phases) {
      parallel_ranges(stencil_.batch * phase.height, 4 * phase.width * channels_, [&](Range rows) {
        const auto epilogue = EpilogueOperands<T>::of(settings, args);
        const float* weights = args.in<float>(1);
        T* output = args.out<T>();
        for_tiles(args.in<T>(0), phase, rows, [&](const Tile& tile) {
          for_lines<T>(channels_, [&]<int kVectors>(int64_t c, int64_t count) FOVEA_INLINE_LAMBDA {
            Floats sums[kWidth * kVectors]{}, factors[kAcross * kVectors];
            tile.prefetch(output, c);
            for (int64_t run = 0; run < tile.runs; ++run) {
              FOVEA_UNROLL
              for (int i = 0; i < kAcross * kVectors; ++i)
                factors[i] = load(weights + tile.taps[run * kAcross + i / kVectors] + c + i % kVectors * kLanes, count);
              tile.template for_products<kVectors>(run, c, count,
                                                   [&](int x, int tap, Floats values) FOVEA_INLINE_LAMBDA {
                                                     sums[x] = multiply_add(sums[x], values, factors[tap]);
                                                   });
            }
            epilogue.template finish<kVectors, true>(sums, output, tile.starts, c, count);
          });
        });
      });
    }
  }

  // The result is [taps, channels].
  void weight_gradient(const KernelArgs& args) const {
    const Phase& phase = stencil_.phases[0];
    const int64_t size = taps_ * channels_, rows = stencil_.batch * phase.height;
    const int64_t tasks = std::min<int64_t>(task_count(rows, phase.width * channels_), 32);
    Scratch scratch;
    auto* partials = scratch.take<float>(tasks * size);
    parallel_for(tasks, [&](int64_t task) {
      float* totals = partials + task * size;
      std::fill_n(totals, size, 0);
      const T* output_grad = args.in<T>(1);
      for_tiles(args.in<T>(0), phase, part_of(rows, tasks, task), [&](const Tile& tile) {
        for_lines<T>(channels_, [&]<int kVectors>(int64_t c, int64_t count) FOVEA_INLINE_LAMBDA {
          Floats grads[kWidth * kVectors], sums[kAcross * kVectors];
          tile.prefetch(output_grad, c);
          FOVEA_UNROLL
          for (int i = 0; i < kWidth * kVectors; ++i) {
            const T* pixel =
                i / kVectors < tile.width ? output_grad + tile.starts[i / kVectors] : stencil_.padding<T>();
            grads[i] = load(pixel + c + i % kVectors * kLanes, count);
          }
          for (int64_t run = 0; run < tile.runs; ++run) {
            const auto total = [&](int i) {
              return totals + tile.taps[run * kAcross + i / kVectors] + c + i % kVectors * kLanes;
            };
            FOVEA_UNROLL
            for (int i = 0; i < kAcross * kVectors; ++i) sums[i] = load(total(i), count);
            tile.template for_products<kVectors>(run, c, count, [&](int x, int tap, Floats values) FOVEA_INLINE_LAMBDA {
              sums[tap] = multiply_add(sums[tap], values, grads[x]);
            });
            FOVEA_UNROLL
            for (int i = 0; i < kAcross * kVectors; ++i) store(total(i), sums[i], count);
          }
        });
      });
    });
    sum_parts(partials, tasks, size, size, args.out<float>());
  }

 private:
  static constexpr int kSources = kWidth + kAcross - 1;  // under one run of taps

  struct Tile {
    int64_t runs;
    const int64_t* taps;  // where each one's weights start
    const T** sources;
    int64_t ahead;                  // to a tile that is soon to come
    int64_t width, starts[kWidth];  // An output beyond the image starts where the first does.

    // The last run of taps is the one whose inputs are new to the cache. Staggered lines go to different cache sets.
    FOVEA_INLINE void prefetch(const T* targets, int64_t channel) const {
      constexpr int kLine = 64 / sizeof(T);
      FOVEA_UNROLL
      for (int x = 0; x < kWidth; ++x) {
        __builtin_prefetch(targets + starts[x] + ahead + channel + (4 + x) * kLine, 0, 2);
        if (runs > 0) __builtin_prefetch(sources[runs * kSources - 1 - x] + ahead + channel + (8 + x) * kLine, 0, 2);
      }
    }

    // Calls `visit(output, tap, input values)` for every product of a run of taps. Both are counted in vectors.
    template <int kVectors, typename Visit>
    FOVEA_INLINE void for_products(int64_t run, int64_t channel, int64_t count, const Visit& visit) const {
      FOVEA_UNROLL
      for (int i = 0; i < kSources * kVectors; ++i) {
        const Floats values = load(sources[run * kSources + i / kVectors] + channel + i % kVectors * kLanes, count);
        FOVEA_UNROLL
        for (int tap = 0; tap < kAcross; ++tap) {
          const int output = i - tap * kVectors;
          if (output >= 0 && output < kWidth * kVectors) visit(output, tap * kVectors + i % kVectors, values);
        }
      }
    }
  };

  template <typename Body>
  FOVEA_INLINE void for_tiles(const T* images, const Phase& phase, Range rows, const Body& body) const {
    Scratch scratch;
    const int64_t runs = std::ssize(phase.taps) / kAcross, per_row = tiles_along(phase.width, kWidth, spacing_);
    auto* taps = scratch.take<int64_t>(runs * kAcross);
    for (int64_t i = 0; i < runs * kAcross; ++i) taps[i] = phase.taps[i].index * channels_;
    Tile tile{runs, taps, scratch.take<const T*>(runs * kSources),
              kWidth * spacing_ * channels_ * ceil_div(128, channels_)};
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const int64_t image = row / phase.height, y = row % phase.height;
      for (int64_t index = 0; index < per_row; ++index) {
        const int64_t left = index / spacing_ * spacing_ * (kWidth - 1) + index;
        const auto pixel = [&](int x) { return Stencil::Pixel{image, y, left + x * spacing_}; };
        tile.width = 0;
        FOVEA_UNROLL
        for (int x = 0; x < kWidth; ++x) {
          tile.width += pixel(x).x < phase.width;
          tile.starts[x] = stencil_.target_start(phase, pixel(x < tile.width ? x : 0));
        }
        for (int64_t run = 0; run < runs; ++run) {
          const Phase::Tap first = phase.taps[run * kAcross];
          FOVEA_UNROLL
          for (int x = 0; x < kSources; ++x)
            tile.sources[run * kSources + x] = stencil_.source_pixel(images, stencil_.padding<T>(), pixel(x), first);
        }
        body(tile);
      }
    }
  }

  Stencil stencil_;
  int64_t channels_, taps_, spacing_;
};

// Calls `make` with the kernels that suit the geometry.
template <typename Make>
CpuKernel choose(const ConvGeometry& g, bool transposed, DType dtype, const Make& make) {
  return visit_narrow(dtype, [&]<typename T>(T) -> CpuKernel {
    if (g.stride != 1) return make(Depthwise<T, 1, 1>(g, transposed));
    if (g.kernel_width == 3) return make(Depthwise<T, kTileWidth, 3>(g, transposed));
    return make(Depthwise<T, kTileWidth, 1>(g, transposed));
  });
}

}  // namespace

Tensor lower_depthwise(const ImageConvolution& convolution, Tensors inputs) {
  const ConvGeometry& g = convolution.geometry;
  const TensorSpec output = convolution.infer(specs_of(inputs))[0];
  inputs[1] = widen(cast(transpose(reshape(inputs[1], {g.in_channels, g.taps()})), output.dtype));
  const auto make = [epilogue = convolution.epilogue](auto kernels) {
    return [=](const KernelArgs& args) { kernels.convolve(epilogue, args); };
  };
  return apply_kernel("depthwise_" + convolution.name(), *convolution.attributes(), inputs, output, g.multiply_adds(),
                      choose(g, convolution.transposed(), output.dtype, make));
}

Tensor lower_depthwise(const ConvolutionWeightGrad& weight_grad, const Tensors& inputs) {
  const ConvGeometry& g = weight_grad.geometry;
  const auto make = [](auto kernels) { return [=](const KernelArgs& args) { kernels.weight_gradient(args); }; };
  const Tensor by_tap = apply_kernel("depthwise_" + weight_grad.name(), to_string(g), inputs,
                                     {{g.taps(), g.in_channels}, DType::float32, Device::cpu()}, g.multiply_adds(),
                                     choose(g, false, inputs[0].dtype(), make));
  return reshape(cast(transpose(by_tap), weight_grad.dtype), g.weight_shape());
}

}  // namespace fovea::cpu
