#include "fovea/ops/creation.h"

#include <cmath>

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

Tensor scalar_like(const Tensor& like, double value) {
  const DType dtype = like.dtype();
  return apply<Constant>({}, like.spec().with(Shape{}),
                         rounded(value, dtype == DType::bfloat16 ? DType::float32 : dtype));
}

}  // namespace fovea
