#pragma once

#include "fovea/tensor/primitive.h"

namespace fovea {

enum class KeepAxes : bool { no, yes };

// The result has the type of `x`; bfloat16 is accumulated in float32. Without axes, all are reduced.
Tensor sum(const Tensor& x);
Tensor sum(const Tensor& x, const Axes& axes, KeepAxes keep = KeepAxes::no);
Tensor mean(const Tensor& x);
Tensor mean(const Tensor& x, const Axes& axes, KeepAxes keep = KeepAxes::no);
// Ties share the gradient equally.
Tensor amax(const Tensor& x);
Tensor amax(const Tensor& x, const Axes& axes, KeepAxes keep = KeepAxes::no);
// Over the last axis.
Tensor softmax(const Tensor& x);

// Undoes a broadcast from `shape`, as a gradient must.
Tensor sum_to(const Tensor& x, const Shape& shape);

enum class Reduction { sum, max };

// Reduced axes stay, with size 1.
struct Reduce final : Primitive {
  Reduce(Reduction kind, const Axes& ascending_axes) : reduction(kind), axes(ascending_axes) {}
  std::string name() const override { return reduction == Reduction::sum ? "sum" : "amax"; }
  std::optional<std::string> attributes() const override { return to_string(axes); }
  Specs infer(const Specs& inputs) const override;
  Tensors gradient(const Backward& backward) const override;

  Reduction reduction;
  Axes axes;
};

}  // namespace fovea
