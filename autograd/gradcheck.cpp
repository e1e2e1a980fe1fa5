#include "fovea/autograd/gradcheck.h"

#include <cmath>
#include <numeric>

#include "fovea/autograd/grad.h"
#include "fovea/ops/ops.h"

namespace fovea {
namespace {

// Distinct elements, drawn without a pattern that could follow one channel or row.
std::vector<int64_t> sample_elements(int64_t count, int64_t most) {
  std::vector<int64_t> elements(count);
  std::iota(elements.begin(), elements.end(), 0);
  if (count <= most) return elements;
  for (int64_t i = 0; i < most; ++i) std::swap(elements[i], elements[i + random_key({uint64_t(i)}) % (count - i)]);
  elements.resize(most);
  return elements;
}

Shape coordinates(int64_t element, const Shape& shape) {
  Shape index = contiguous_strides(shape);
  for (int axis = 0; axis < shape.rank(); ++axis) index[axis] = element / index[axis] % shape[axis];
  return index;
}

}  // namespace

Tensor gradcheck_copy(const Tensor& x) {
  if (!is_floating(x.dtype())) return x.to(Device::cpu());
  return Tensor::from(x.to_vector<double>(), x.shape(), Device::cpu());
}

GradcheckResult gradcheck(const std::function<Tensor(const Tensors&)>& function, const Tensors& inputs,
                          const GradcheckOptions& options) {
  const DeviceScope on_cpu(Device::cpu());
  Tensors point, varied;
  for (const Tensor& input : inputs) {
    point.push_back(gradcheck_copy(input));
    if (is_floating(input.dtype())) varied.push_back(point.back());
  }
  if (varied.empty()) fail("gradcheck: no input is of a floating type, so there is no gradient to check");
  const Tensor output = function(point);
  if (output.dtype() != DType::float64) fail("gradcheck: the function gives {} from float64 inputs", output.dtype());
  const Tensor weights = cast(Random(1).uniform(output.shape(), 0.5, 1.5), DType::float64);
  const Tensors grads = grad({output}, {weights}, varied);
  evaluate({weights});
  evaluate(grads);

  auto next_grad = grads.begin();
  for (size_t input = 0; input < point.size(); ++input) {
    if (!is_floating(point[input].dtype())) continue;
    const std::string name = input < options.names.size() ? options.names[input] : fmt::format("input {}", input);
    const Shape& shape = point[input].shape();
    const std::vector<double> analytic = (next_grad++)->to_vector<double>(), values = point[input].to_vector<double>();
    for (const int64_t element : sample_elements(shape.count(), options.max_elements)) {
      const auto moved_by = [&](double step) {
        std::vector<double> moved = values;
        moved[element] += step;
        Tensors arguments = point;
        arguments[input] = Tensor::from(moved, shape);
        return function(arguments);
      };
      const double numeric =
          sum((moved_by(options.step) - moved_by(-options.step)) * weights).item() / (2 * options.step);
      const double allowed = options.absolute_tolerance + options.relative_tolerance * std::abs(numeric);
      if (std::isfinite(numeric) && std::abs(analytic[element] - numeric) <= allowed) continue;
      return {fmt::format("gradcheck: {}, element {}: grad gives {:.9g}, finite differences give {:.9g}", name,
                          coordinates(element, shape), analytic[element], numeric)};
    }
  }
  return {};
}

}  // namespace fovea
