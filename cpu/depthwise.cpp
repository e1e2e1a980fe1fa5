// Depthwise convolutions, vectorised over channels. A 3x3 kernel at stride 1 goes over patches of 2 x 4 outputs, a
// dilation apart, which share their 4 x 6 inputs; any other goes pixel by pixel.

#include "fovea/cpu/kernels.h"
#include "fovea/cpu/stencil.h"
#include "fovea/cpu/vector_math.h"

namespace fovea::cpu {
namespace {

// Outputs that are computed together, with the inputs under them. An output beyond the image starts at -1.
template <typename T, int kHeight, int kWidth>
struct Patch {
  static constexpr bool kIs3x3 = kHeight > 1;
  static constexpr int kOutputs = kHeight * kWidth;

  int64_t starts[kOutputs];
  const T** sources;
  const Phase* phase;
  int64_t ahead;  // to the next patch, whose lower rows are new to the cache

  // Calls `visit(output, tap, input values)` for every product.
  template <typename Visit>
  FOVEA_INLINE void for_products(int64_t channel, int64_t count, const Visit& visit) const {
    if constexpr (kIs3x3) {
      FOVEA_UNROLL
      for (int input = 0; input < (kHeight + 2) * (kWidth + 2); ++input) {
        const Floats values = load(sources[input] + channel, count);
        if (input >= 2 * (kWidth + 2) && input % (kWidth + 2) >= 2)
          __builtin_prefetch(sources[input] + ahead + channel);
        FOVEA_UNROLL
        for (int tap = 0; tap < 9; ++tap) {
          const int y = input / (kWidth + 2) - tap / 3, x = input % (kWidth + 2) - tap % 3;
          if (y >= 0 && y < kHeight && x >= 0 && x < kWidth) visit(y * kWidth + x, tap, values);
        }
      }
    } else {
      for (size_t tap = 0; tap < phase->taps.size(); ++tap) visit(0, tap, load(sources[tap] + channel, count));
    }
  }
};

template <typename T, int kHeight, int kWidth>
class Depthwise {
 public:
  using Part = Patch<T, kHeight, kWidth>;

  Depthwise(const ConvGeometry& g, bool transposed)
      : stencil_(g, transposed),
        channels_(g.in_channels),
        taps_(g.taps()),
        spacing_(Part::kIs3x3 ? g.dilation.height : 1) {}

  // The weights are [taps, channels].
  void convolve(Epilogue settings, const KernelArgs& args) const {
    for (const Phase& phase : stencil_.phases) {
      parallel_ranges(strips(phase), 4 * kHeight * phase.width * channels_, [&](Range range) {
        const auto epilogue = EpilogueOperands<T>::of(settings, args);
        const float* weights = args.in<float>(1);
        T* output = args.out<T>();
        for_patches(args.in<T>(0), phase, range, [&](const Part& patch) {
          for_vectors(
              channels_, [&](int64_t c, auto count) __attribute__((always_inline)) {
                Floats sums[Part::kOutputs], nine[9];
                FOVEA_UNROLL
                for (Floats& sum : sums) sum = epilogue.start(c, count);
                const auto weight = [&](int64_t tap) {
                  return load(weights + phase.taps[tap].index * channels_ + c, count);
                };
                FOVEA_UNROLL
                for (int tap = 0; tap < 9 * Part::kIs3x3; ++tap) nine[tap] = weight(tap);
                patch.for_products(
                    c, count, [&](int i, int64_t tap, Floats values) __attribute__((always_inline)) {
                      sums[i] += values * (Part::kIs3x3 ? nine[tap] : weight(tap));
                    });
                FOVEA_UNROLL
                for (int i = 0; i < Part::kOutputs; ++i) {
                  if (patch.starts[i] < 0) continue;
                  __builtin_prefetch(output + patch.starts[i] + patch.ahead + c);
                  const Floats result = epilogue.finish(sums[i], patch.starts[i] + c, c, count);
                  store(output + patch.starts[i] + c, epilogue.activation == Activation::gelu ? gelu(result) : result,
                        count);
                }
              });
        });
      });
    }
  }

  // The result is [taps, channels].
  void weight_gradient(const KernelArgs& args) const {
    const Phase& phase = stencil_.phases[0];
    const int64_t size = taps_ * channels_;
    const int64_t tasks = std::min<int64_t>(task_count(strips(phase), kHeight * phase.width * channels_), 32);
    Scratch scratch;
    auto* partials = scratch.take<float>(tasks * size);
    parallel_for(tasks, [&](int64_t task) {
      float* sums = partials + task * size;
      std::fill_n(sums, size, 0);
      const T* output_grad = args.in<T>(1);
      for_patches(args.in<T>(0), phase, part_of(strips(phase), tasks, task), [&](const Part& patch) {
        for_vectors(
            channels_, [&](int64_t c, auto count) __attribute__((always_inline)) {
              Floats grads[Part::kOutputs], nine[9]{};
              FOVEA_UNROLL
              for (int i = 0; i < Part::kOutputs; ++i) {
                __builtin_prefetch(output_grad + patch.starts[i] + patch.ahead + c);
                grads[i] = patch.starts[i] < 0 ? Floats{} : load(output_grad + patch.starts[i] + c, count);
              }
              const auto add = [&](int64_t tap, Floats values) {
                store(sums + tap * channels_ + c, load(sums + tap * channels_ + c, count) + values, count);
              };
              patch.for_products(
                  c, count, [&](int i, int64_t tap, Floats values) __attribute__((always_inline)) {
                    Part::kIs3x3 ? void(nine[tap] += values * grads[i]) : add(tap, values * grads[i]);
                  });
              FOVEA_UNROLL
              for (int tap = 0; tap < 9 * Part::kIs3x3; ++tap) add(tap, nine[tap]);
            });
      });
    });
    sum_parts(partials, tasks, size, size, args.out<float>());
  }

 private:
  // Patches along an axis of `size` pixels: each run of `spacing_` of them interleaves.
  int64_t patches(int64_t size, int64_t extent) const { return ceil_div(size, extent * spacing_) * spacing_; }
  int64_t corner(int64_t patch, int64_t extent) const {
    return patch / spacing_ * spacing_ * extent + patch % spacing_;
  }
  int64_t strips(const Phase& phase) const { return stencil_.batch * patches(phase.height, kHeight); }

  template <typename Body>
  FOVEA_INLINE void for_patches(const T* images, const Phase& phase, Range strip_range, const Body& body) const {
    Scratch scratch;
    const int64_t inputs = Part::kIs3x3 ? (kHeight + 2) * (kWidth + 2) : std::ssize(phase.taps);
    Part patch{.sources = scratch.take<const T*>(inputs), .phase = &phase, .ahead = kWidth * spacing_ * channels_};
    const int64_t per_image = patches(phase.height, kHeight), per_strip = patches(phase.width, kWidth);
    const T* padding = stencil_.padding<T>();
    for (int64_t strip = strip_range.begin; strip < strip_range.end; ++strip) {
      const int64_t image = strip / per_image, top = corner(strip % per_image, kHeight);
      for (int64_t index = 0; top < phase.height && index < per_strip; ++index) {
        const int64_t left = corner(index, kWidth);
        if (left >= phase.width) continue;
        const auto pixel = [&](int y, int x) { return Stencil::Pixel{image, top + y * spacing_, left + x * spacing_}; };
        FOVEA_UNROLL
        for (int i = 0; i < Part::kOutputs; ++i) {
          patch.starts[i] = stencil_.target_start_if_inside(phase, pixel(i / kWidth, i % kWidth));
        }
        FOVEA_UNROLL
        for (int i = 0; i < inputs; ++i) {
          patch.sources[i] =
              Part::kIs3x3
                  ? stencil_.source_pixel(images, padding, pixel(i / (kWidth + 2), i % (kWidth + 2)), phase.taps[0])
                  : stencil_.source_pixel(images, padding, pixel(0, 0), phase.taps[i]);
        }
        body(patch);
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
    const bool has_patches = g.kernel_height == 3 && g.kernel_width == 3 && g.stride == 1 && g.dilation.is_square();
    if (has_patches) return make(Depthwise<T, 2, 4>(g, transposed));
    return make(Depthwise<T, 1, 1>(g, transposed));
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
