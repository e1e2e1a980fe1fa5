#include "fovea/ops/creation.h"

namespace fovea {

std::optional<std::string> Constant::attributes() const { return fmt::format("{} {}", value, spec); }

Specs Constant::infer(const Specs& /*inputs*/) const { return {spec}; }

Tensor full(const TensorSpec& spec, double value) { return apply<Constant>({}, spec, value); }

Tensor zeros(const Shape& shape, DType dtype) { return full({shape, dtype}, 0); }

Tensor ones(const Shape& shape, DType dtype) { return full({shape, dtype}, 1); }

Tensor zeros_like(const Tensor& like) { return full(like.spec(), 0); }

Tensor scalar_like(const Tensor& like, double value) { return full(like.spec().with(Shape{}), value); }

}  // namespace fovea
