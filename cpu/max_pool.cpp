#include "fovea/cpu/kernels.h"

namespace fovea::cpu {
namespace {

struct Windows {
  PoolOptions options;
  int64_t batch, height, width, channels, out_height, out_width;

  static Windows of(PoolOptions options, const Shape& input, const Shape& output) {
    return {options, input[0], input[1], input[2], input[3], output[1], output[2]};
  }

  // Lists where the pixels of one window start, row by row, and returns how many there are.
  int64_t list(int64_t image, int64_t out_y, int64_t out_x, int64_t* starts) const {
    const int64_t top = out_y * options.stride - options.padding, left = out_x * options.stride - options.padding;
    int64_t count = 0;
    for (int64_t y = std::max<int64_t>(top, 0); y < std::min(top + options.kernel, height); ++y) {
      for (int64_t x = std::max<int64_t>(left, 0); x < std::min(left + options.kernel, width); ++x) {
        starts[count++] = ((image * height + y) * width + x) * channels;
      }
    }
    return count;
  }
};

template <typename T>
FOVEA_INLINE Vector<T> largest(const T* input, const int64_t* starts, int64_t pixels, int64_t count) {
  Vector<T> best = load(input + starts[0], count);
  for (int64_t i = 1; i < pixels; ++i) best = larger(best, load(input + starts[i], count));
  return best;
}

template <typename T>
void pool(const Windows& w, const T* input, T* output) {
  parallel_ranges(w.batch * w.out_height, w.width * w.channels, [&](Range rows) {
    Scratch scratch;
    auto* starts = scratch.take<int64_t>(w.options.kernel * w.options.kernel);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for (int64_t x = 0; x < w.out_width; ++x) {
        const int64_t pixels = w.list(row / w.out_height, row % w.out_height, x, starts);
        T* to = output + (row * w.out_width + x) * w.channels;
        for_vectors<T>(w.channels,
                       [&](int64_t c, auto count) { store(to + c, largest(input + c, starts, pixels, count), count); });
      }
    }
  });
}

// Each task owns a band of the input's rows, and visits every window that reaches into it.
template <typename T>
void unpool(const Windows& w, const T* input, const T* output_grad, T* input_grad) {
  const int64_t row_size = w.width * w.channels, bands = ceil_div(w.height, 16);
  parallel_for(w.batch * bands, [&](int64_t task) {
    Scratch scratch;
    auto* starts = scratch.take<int64_t>(w.options.kernel * w.options.kernel);
    const int64_t image = task / bands;
    const Range band = part_of(w.height, bands, task % bands);
    const int64_t first = (image * w.height + band.begin) * row_size, end = first + band.size() * row_size;
    std::memset(input_grad + first, 0, (end - first) * sizeof(T));
    for (int64_t y = 0; y < w.out_height; ++y) {
      const int64_t top = y * w.options.stride - w.options.padding;
      if (top + w.options.kernel <= band.begin || top >= band.end) continue;
      for (int64_t x = 0; x < w.out_width; ++x) {
        const int64_t pixels = w.list(image, y, x, starts);
        const T* from = output_grad + ((image * w.out_height + y) * w.out_width + x) * w.channels;
        for_vectors<T>(w.channels, [&](int64_t c, auto count) {
          const Vector<T> best = largest(input + c, starts, pixels, count);
          Vector<T> unclaimed = load(from + c, count);
          for (int64_t i = 0; i < pixels; ++i) {
            const auto wins = load(input + starts[i] + c, count) == best;
            T* to = input_grad + starts[i] + c;
            if (starts[i] >= first && starts[i] < end)
              store(to, load(to, count) + (wins ? unclaimed : Vector<T>{}), count);
            unclaimed = wins ? Vector<T>{} : unclaimed;
          }
        });
      }
    }
  });
}

}  // namespace

CpuKernel kernel(const MaxPool& max_pool, const Specs& inputs) {
  const Windows windows = Windows::of(max_pool.options, inputs[0].shape, max_pool.infer(inputs)[0].shape);
  return visit_floating(inputs[0].dtype, [&]<typename T>(T) -> CpuKernel {
    return [=](const KernelArgs& args) { pool(windows, args.in<T>(0), args.out<T>()); };
  });
}

CpuKernel kernel(const MaxPoolGrad& max_pool, const Specs& inputs) {
  const Windows windows = Windows::of(max_pool.options, inputs[0].shape, inputs[1].shape);
  return visit_floating(inputs[0].dtype, [&]<typename T>(T) -> CpuKernel {
    return [=](const KernelArgs& args) { unpool(windows, args.in<T>(0), args.in<T>(1), args.out<T>()); };
  });
}

}  // namespace fovea::cpu
