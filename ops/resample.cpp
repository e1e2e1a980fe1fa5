#include "fovea/ops/resample.h"

#include <algorithm>

#include "fovea/ops/checks.h"
#include "fovea/ops/view.h"

namespace fovea {
namespace {

struct Entry {
  int64_t output, input;
  double weight;
};

std::vector<Entry> matrix_entries(Resample::Filter filter, int64_t inputs, int64_t outputs) {
  std::vector<Entry> entries;
  for (int64_t output = 0; output < outputs; ++output) {
    if (filter == Resample::Filter::average) {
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
  return apply<Resample>({x}, filter, height, width, false);
}

}  // namespace

std::string Resample::name() const {
  return std::string(filter == Filter::bilinear ? "resize_bilinear" : "avg_pool2d") + (transposed ? "_transposed" : "");
}

Specs Resample::infer(const Specs& inputs) const {
  require_image(name(), inputs[0]);
  const Shape& shape = inputs[0].shape;
  if (std::min({height, width, shape[1], shape[2]}) < 1)
    fail("{}: {} cannot become {} x {}", name(), shape, height, width);
  return {inputs[0].with(Shape{shape[0], height, width, shape[3]})};
}

Tensors Resample::gradient(const Backward& backward) const {
  const Tensor& x = backward.inputs[0];
  return {apply<Resample>({backward.grad()}, filter, x.size(1), x.size(2), !transposed)};
}

AxisWeights Resample::weights(int64_t input_size, int64_t output_size) const {
  std::vector<Entry> entries =
      transposed ? matrix_entries(filter, output_size, input_size) : matrix_entries(filter, input_size, output_size);
  if (transposed) {
    for (Entry& entry : entries) std::swap(entry.output, entry.input);
    std::stable_sort(entries.begin(), entries.end(),
                     [](const Entry& a, const Entry& b) { return a.output < b.output; });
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

Tensor adaptive_avg_pool2d(const Tensor& x, int64_t height, int64_t width) {
  return resample(Resample::Filter::average, x, height, width);
}

Tensor avg_pool2d(const Tensor& x, int kernel) {
  require_image("avg_pool2d", x.spec());
  if (kernel < 1 || x.size(1) % kernel != 0 || x.size(2) % kernel != 0) {
    fail("avg_pool2d: the sides of {} are not multiples of {}", x.shape(), kernel);
  }
  return adaptive_avg_pool2d(x, x.size(1) / kernel, x.size(2) / kernel);
}

}  // namespace fovea
