#include "fovea/ops/creation.h"

#include <cmath>

namespace fovea {

static double rounded(double value, DType dtype) {
  if (!is_floating(dtype)) return std::trunc(value);
  return visit_dtype(dtype, [&]<typename T>(T) -> double { return static_cast<T>(value); });
}

Tensor full(const TensorSpec& spec, double value) { return apply<Constant>({}, spec, rounded(value, spec.dtype)); }

Tensor arange(int64_t start, int64_t stop, int64_t step, Device device) {
  if (step == 0 || !std::in_range<int32_t>(start) || !std::in_range<int32_t>(stop) || !std::in_range<int32_t>(step)) {
    fail("arange: start {}, stop {} and step {} must fit int32, and the step may not be 0", start, stop, step);
  }
  std::vector<int32_t> values;
  for (int64_t value = start; step > 0 ? value < stop : value > stop; value += step) values.push_back(value);
  return Tensor::from(values, {std::ssize(values)}, device);
}

Tensor scalar_like(const Tensor& like, double value) {
  const DType dtype = like.dtype();
  return apply<Constant>({}, like.spec().with(Shape{}),
                         rounded(value, dtype == DType::bfloat16 ? DType::float32 : dtype));
}

}  // namespace fovea
