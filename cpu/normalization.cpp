// Each kernel crosses memory once, where the definitions would cross it two or three times.

#include <cmath>

#include "fovea/cpu/kernels.h"

namespace fovea::cpu {
namespace {

struct Rows {
  int64_t count, channels;

  explicit Rows(const Shape& shape) : count(shape.with(-1, 1).count()), channels(shape[-1]) {}
};

struct RowStatistics {
  float mean, inverse_deviation;
};

template <typename T>
FOVEA_INLINE RowStatistics row_statistics(const T* row, int64_t channels, float epsilon) {
  const float share = 1.0F / channels;
  Floats total{}, squares{};
  for_vectors(channels, [&](int64_t c, auto count) { total += load(row + c, count); });
  const float mean = sum_lanes(total) * share;
  for_vectors(channels, [&](int64_t c, auto count) {
    const Floats centred = first_lanes<Floats>(count) ? load(row + c, count) - mean : Floats{};
    squares += centred * centred;
  });
  return {mean, 1 / std::sqrt(sum_lanes(squares) * share + epsilon)};
}

// Statistics are a long chain of dependent instructions, so those of several rows are started before any is used.
template <typename T, typename Body>
FOVEA_INLINE void for_rows(const T* x, Range range, int64_t channels, float epsilon, const Body& body) {
  constexpr int64_t kBatch = 8;
  for (int64_t first = range.begin; first < range.end; first += kBatch) {
    RowStatistics statistics[kBatch];
    const int64_t rows = std::min(kBatch, range.end - first);
    for (int64_t i = 0; i < rows; ++i) statistics[i] = row_statistics(x + (first + i) * channels, channels, epsilon);
    for (int64_t i = 0; i < rows; ++i) body((first + i) * channels, statistics[i]);
  }
}

template <typename T>
void normalise_rows(Rows rows, float epsilon, const KernelArgs& args) {
  parallel_ranges(rows.count, 2 * rows.channels, [&](Range range) {
    const T* x = args.in<T>(0);
    const float *weight = args.in<float>(1), *bias = args.in<float>(2);
    T* y = args.out<T>();
    for_rows(x, range, rows.channels, epsilon, [=](int64_t start, RowStatistics row) {
      for_vectors(rows.channels, [&](int64_t c, auto count) {
        const Floats standard = (load(x + start + c, count) - row.mean) * row.inverse_deviation;
        store(y + start + c, standard * load(weight + c, count) + load(bias + c, count), count);
      });
    });
  });
}

template <typename T>
void normalise_rows_grad(Rows rows, float epsilon, const KernelArgs& args) {
  const int64_t channels = rows.channels, padded = round_up(channels, kLanes), tasks = task_count(rows.count, channels);
  Scratch scratch;
  auto* partials = scratch.take<float>(tasks * 2 * padded);
  parallel_for(tasks, [&](int64_t task) {
    const T *x = args.in<T>(0), *g = args.in<T>(2);
    const float* weight = args.in<float>(1);
    T* x_grad = args.out<T>();
    float *weight_grad = partials + task * 2 * padded, *bias_grad = weight_grad + padded;
    std::fill_n(weight_grad, 2 * padded, 0);
    for_rows(x, part_of(rows.count, tasks, task), channels, epsilon, [=](int64_t start, RowStatistics row) {
      const auto standard = [&](int64_t c, auto count) {
        return (load(x + start + c, count) - row.mean) * row.inverse_deviation;
      };
      Floats total{}, along{};
      for_vectors(channels, [&](int64_t c, auto count) {
        const Floats incoming = load(g + start + c, count), product = incoming * standard(c, count);
        store(bias_grad + c, load(bias_grad + c) + incoming);
        store(weight_grad + c, load(weight_grad + c) + product);
        total += incoming * load(weight + c, count);
        along += product * load(weight + c, count);
      });
      const float drift = sum_lanes(total) / channels, stretch = sum_lanes(along) / channels;
      for_vectors(channels, [&](int64_t c, auto count) {
        const Floats scaled = load(g + start + c, count) * load(weight + c, count);
        store(x_grad + start + c, (scaled - drift - standard(c, count) * stretch) * row.inverse_deviation, count);
      });
    });
  });
  sum_parts(partials, tasks, 2 * padded, channels, args.out<float>(1));
  sum_parts(partials + padded, tasks, 2 * padded, channels, args.out<float>(2));
}

// Gives each channel's mean over the rows, and its sum of squared differences from that mean. The sums are taken
// about `origins`, which keeps a large mean from swamping a small variance. An origin that turns out to lie far from
// the mean loses digits in the same way: it is then moved to the mean, and the result is false.
template <typename T>
bool moments_about(float* origins, const T* x, Rows rows, float* means, float* squares) {
  constexpr int64_t kBatch = 8;
  constexpr float kFarthestSquared = 64;  // in variances
  const int64_t channels = rows.channels;
  for (float* sums : {means, squares}) std::fill_n(sums, round_up(channels, kLanes), 0);
  for (int64_t first = 0; first < rows.count; first += kBatch) {
    const int64_t end = std::min(first + kBatch, rows.count);
    for_vectors(channels, [&](int64_t c, auto count) {
      const Floats origin = load(origins + c, count);
      Floats total{}, total_squares{};
      for (int64_t row = first; row < end; ++row) {
        __builtin_prefetch(x + (row + 2 * kBatch) * channels + c);
        const Floats difference = load(x + row * channels + c, count) - origin;
        total += difference;
        total_squares += difference * difference;
      }
      store(means + c, load(means + c) + total);
      store(squares + c, load(squares + c) + total_squares);
    });
  }
  Floats far_origins{};
  for_vectors(channels, [&](int64_t c, auto count) {
    const Floats total = load(means + c), offset = total / static_cast<float>(rows.count);
    const Floats origin = load(origins + c, count), about_origin = load(squares + c);
    const Floats about_mean = larger(about_origin - total * offset, Floats{});
    const auto is_far = about_origin > kFarthestSquared * about_mean;
    store(means + c, origin + offset);
    store(squares + c, about_mean);
    store(origins + c, is_far ? origin + offset : origin, count);
    far_origins = is_far ? splat(1.0F) : far_origins;
  });
  return sum_lanes(far_origins) == 0;
}

// Each task starts with its first row as the origin, and goes over its rows again only if that was an outlier.
template <typename T>
void channel_moments(Rows rows, const KernelArgs& args) {
  const int64_t channels = rows.channels, padded = round_up(channels, kLanes);
  const int64_t tasks = task_count(rows.count, std::min<int64_t>(channels, 256));
  Scratch scratch;
  auto* partials = scratch.take<float>(tasks * 2 * padded);
  parallel_for(tasks, [&](int64_t task) {
    const Range range = part_of(rows.count, tasks, task);
    const T* x = args.in<T>(0) + range.begin * channels;
    Scratch own;
    float *origins = own.take<float>(channels), *means = partials + task * 2 * padded;
    convert(x, origins, channels);
    const auto attempt = [&] {
      return moments_about(origins, x, Rows(Shape{range.size(), channels}), means, means + padded);
    };
    if (!attempt()) attempt();
  });
  for_vectors(channels, [&](int64_t c, auto count) {
    Floats mean{}, squares{};
    for (int64_t task = 0; task < tasks; ++task) {  // Chan's rule for joining two sets
      const Range range = part_of(rows.count, tasks, task);
      const float share = static_cast<float>(range.size()) / range.end;
      const Floats difference = load(partials + task * 2 * padded + c) - mean;
      mean += difference * share;
      squares += load(partials + (task * 2 + 1) * padded + c) + difference * (difference * (share * range.begin));
    }
    store(args.out<float>(0) + c, mean, count);
    store(args.out<float>(1) + c, squares / static_cast<float>(rows.count), count);
  });
}

}  // namespace

CpuKernel kernel(const LayerNormForward& norm, const Specs& inputs) {
  const auto run = visit_narrow(inputs[0].dtype, []<typename T>(T) { return &normalise_rows<T>; });
  return std::bind_front(run, Rows(inputs[0].shape), norm.epsilon);
}

CpuKernel kernel(const LayerNormGrad& norm, const Specs& inputs) {
  const auto run = visit_narrow(inputs[0].dtype, []<typename T>(T) { return &normalise_rows_grad<T>; });
  return std::bind_front(run, Rows(inputs[0].shape), norm.epsilon);
}

CpuKernel kernel(const Moments& /*moments*/, const Specs& inputs) {
  if (inputs[0].shape.count() == 0) return nullptr;
  const auto run = visit_narrow(inputs[0].dtype, []<typename T>(T) { return &channel_moments<T>; });
  return std::bind_front(run, Rows(inputs[0].shape));
}

}  // namespace fovea::cpu
