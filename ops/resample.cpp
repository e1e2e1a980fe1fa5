#include "fovea/ops/resample.h"

#include "fovea/ops/checks.h"
#include "fovea/ops/view.h"

namespace fovea {
namespace {

struct Entry {
  int64_t output, input;
  double weight;
};

std::vector<Entry> matrix_entries(Resample::Filter filter, PoolOptions window, int64_t inputs, int64_t outputs) {
  std::vector<Entry> entries;
  for (int64_t output = 0; output < outputs; ++output) {
    if (filter == Resample::Filter::window_average) {
      const int64_t first = output * window.stride - window.padding, end = std::min(first + window.kernel, inputs);
      for (int64_t input = std::max<int64_t>(first, 0); input < end; ++input) {
        entries.push_back({output, input, 1.0 / window.kernel});
      }
    } else if (filter == Resample::Filter::nearest) {
      const float position = output * (static_cast<float>(inputs) / outputs);  // rounded as PyTorch rounds it
      entries.push_back({output, std::min(static_cast<int64_t>(position), inputs - 1), 1});
    } else if (filter == Resample::Filter::adaptive_average) {
      const int64_t first = output * inputs / outputs, end = ((output + 1) * inputs + outputs - 1) / outputs;
      for (int64_t input = first; input < end; ++input) entries.push_back({output, input, 1.0 / (end - first)});
    } else {
      const double position = std::clamp((output + 0.5) * inputs / outputs - 0.5, 0.0, inputs - 1.0);
      const auto below = static_cast<int64_t>(position);
      entries.push_back({output, below, 1 - (position - below)});
      if (position > below) entries.push_back({output, below + 1, position - below});
    }
  }
  return entries;
}

Tensor resample(Resample::Filter filter, const Tensor& x, int64_t height, int64_t width) {
  if (x.rank() == 4 && x.size(1) == height && x.size(2) == width) return reshape(x, x.shape());
  return apply<Resample>({x}, filter, height, width);
}

Tensor average_windows(const Tensor& x, PoolOptions rows, PoolOptions columns) {
  Resample average(Resample::Filter::window_average, rows.windows_along("avg_pool2d", x.shape(), 1),
                   columns.windows_along("avg_pool2d", x.shape(), 2));
  average.rows = rows;
  average.columns = columns;
  return apply<Resample>({x}, average);
}

}  // namespace

std::string Resample::name() const {
  static constexpr std::array kNames{"resize_bilinear", "resize_nearest", "adaptive_avg_pool2d", "avg_pool2d"};
  return std::string(kNames[static_cast<size_t>(filter)]) + (transposed ? "_transposed" : "");
}

std::optional<std::string> Resample::attributes() const {
  const std::string size = to_string(Shape{height, width});
  if (filter != Filter::window_average) return size;
  return fmt::format("{} kernel {} stride {} padding {}", size, Shape{rows.kernel, columns.kernel},
                     Shape{rows.stride, columns.stride}, Shape{rows.padding, columns.padding});
}

Specs Resample::infer(const Specs& inputs) const {
  require_image(name(), inputs[0]);
  const Shape& shape = inputs[0].shape;
  if (std::min({height, width, shape[1], shape[2]}) < 1)
    fail("{}: {} cannot become {} x {}", name(), shape, height, width);
  return {inputs[0].with(Shape{shape[0], height, width, shape[3]})};
}

Tensors Resample::gradient(const Backward& backward) const {
  Resample back = *this;
  back.height = backward.inputs[0].size(1);
  back.width = backward.inputs[0].size(2);
  back.transposed = !transposed;
  return {apply<Resample>({backward.grad()}, back)};
}

AxisWeights Resample::weights(const Shape& input, int axis) const {
  const int64_t input_size = input[axis], output_size = axis == 1 ? height : width;
  const PoolOptions window = axis == 1 ? rows : columns;
  std::vector<Entry> entries = transposed ? matrix_entries(filter, window, output_size, input_size)
                                          : matrix_entries(filter, window, input_size, output_size);
  if (transposed) {
    for (Entry& entry : entries) std::swap(entry.output, entry.input);
    std::ranges::stable_sort(entries, [](const Entry& a, const Entry& b) { return a.output < b.output; });
  }
  AxisWeights matrix{.first = std::vector<int32_t>(output_size + 1)};
  for (const Entry& entry : entries) {
    ++matrix.first[entry.output + 1];
    matrix.source.push_back(entry.input);
    matrix.weight.push_back(entry.weight);
  }
  for (int64_t output = 0; output < output_size; ++output) matrix.first[output + 1] += matrix.first[output];
  return matrix;
}

Tensor resize_bilinear(const Tensor& x, int64_t height, int64_t width) {
  return resample(Resample::Filter::bilinear, x, height, width);
}

Tensor resize_nearest(const Tensor& x, int64_t height, int64_t width) {
  return resample(Resample::Filter::nearest, x, height, width);
}

Tensor adaptive_avg_pool2d(const Tensor& x, int64_t height, int64_t width) {
  return resample(Resample::Filter::adaptive_average, x, height, width);
}

Tensor avg_pool2d(const Tensor& x, PoolOptions options) {
  require_image("avg_pool2d", x.spec());
  if (options.stride == 0) options.stride = options.kernel;
  if (options.kernel / 4 < options.stride) return average_windows(x, options, options);
  // Where large windows overlap, one axis at a time takes far fewer terms.
  constexpr PoolOptions kUnchanged{1, 1, 0};
  return average_windows(average_windows(x, options, kUnchanged), kUnchanged, options);
}

Tensor avg_pool2d(const Tensor& x, int kernel) { return avg_pool2d(x, PoolOptions{.kernel = kernel}); }

}  // namespace fovea
