#pragma once

#include "fovea/tensor/primitive.h"

namespace fovea {

enum class KeepAxes : bool { no, yes };

// The result has the type of `x`, except that a mean or variance of int32 is float32. bfloat16 is added up in float32.
// Without axes, all are reduced.
Tensor sum(const Tensor& x);
Tensor sum(const Tensor& x, const Axes& axes, KeepAxes keep = KeepAxes::no);
Tensor mean(const Tensor& x);
Tensor mean(const Tensor& x, const Axes& axes, KeepAxes keep = KeepAxes::no);
// Ties share the gradient equally.
Tensor amax(const Tensor& x);
Tensor amax(const Tensor& x, const Axes& axes, KeepAxes keep = KeepAxes::no);
Tensor amin(const Tensor& x);
Tensor amin(const Tensor& x, const Axes& axes, KeepAxes keep = KeepAxes::no);
// The int32 position of the first maximum or minimum. A NaN counts as one.
Tensor argmax(const Tensor& x, int axis, KeepAxes keep = KeepAxes::no);
Tensor argmin(const Tensor& x, int axis, KeepAxes keep = KeepAxes::no);
// The sum of squared differences from the mean, divided by the count less `correction`.
Tensor var(const Tensor& x);
Tensor var(const Tensor& x, const Axes& axes, KeepAxes keep = KeepAxes::no, int correction = 1);
// log(sum(exp(x))), without overflow.
Tensor logsumexp(const Tensor& x, const Axes& axes, KeepAxes keep = KeepAxes::no);

Tensor softmax(const Tensor& x, int axis = -1);
Tensor log_softmax(const Tensor& x, int axis = -1);
// Element i along the axis is the sum of elements 0 to i.
Tensor cumsum(const Tensor& x, int axis);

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

// Softmax, or its logarithm, of float32 or float64. It runs by its definition, as fused loops.
struct Softmax final : Primitive {
  Softmax(int along, bool is_logarithm) : axis(along), logarithm(is_logarithm) {}
  std::string name() const override { return logarithm ? "log_softmax" : "softmax"; }
  std::optional<std::string> attributes() const override { return std::to_string(axis); }
  Specs infer(const Specs& inputs) const override { return inputs; }
  Tensors gradient(const Backward& backward) const override;
  Tensors definition(const Tensors& inputs) const override;

  int axis;
  bool logarithm;
};

}  // namespace fovea
