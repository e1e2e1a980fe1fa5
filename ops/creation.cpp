#include "fovea/ops/creation.h"

#include <cmath>
#include <utility>

namespace fovea {
namespace {

double rounded(double value, DType dtype) {
  return visit_dtype(dtype, [&]<typename T>(T) -> double {
    if constexpr (std::is_integral_v<T>) {
      return std::trunc(value);
    } else {
      return static_cast<T>(value);
    }
  });
}

}  // namespace

std::optional<std::string> Constant::attributes() const { return fmt::format("{} {}", value, spec); }

Specs Constant::infer(const Specs& /*inputs*/) const { return {spec}; }

Tensor full(const TensorSpec& spec, double value) { return apply<Constant>({}, spec, rounded(value, spec.dtype)); }

Tensor zeros(const Shape& shape, DType dtype) { return full({shape, dtype}, 0); }

Tensor ones(const Shape& shape, DType dtype) { return full({shape, dtype}, 1); }

Tensor zeros_like(const Tensor& like) { return full(like.spec(), 0); }

Tensor ones_like(const Tensor& like) { return full(like.spec(), 1); }

Tensor arange(int64_t stop, Device device) { return arange(0, stop, 1, device); }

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
