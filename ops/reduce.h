#pragma once

#include "fovea/tensor/primitive.h"

namespace fovea {

enum class KeepAxes : bool { no, yes };

// The result has the type of `x`, except that a mean or variance of int32 is float32. bfloat16 is added up in float32.
// Without axes, all are reduced.
Tensor sum(const Tensor& x, const Axes& axes, KeepAxes keep = KeepAxes::no);
inline Tensor sum(const Tensor& x) { return sum(x, axis_range(0, x.rank())); }
Tensor mean(const Tensor& x, const Axes& axes, KeepAxes keep = KeepAxes::no);
inline Tensor mean(const Tensor& x) { return mean(x, axis_range(0, x.rank())); }
// Ties share the gradient equally.
Tensor amax(const Tensor& x, const Axes& axes, KeepAxes keep = KeepAxes::no);
inline Tensor amax(const Tensor& x) { return amax(x, axis_range(0, x.rank())); }
Tensor amin(const Tensor& x, const Axes& axes, KeepAxes keep = KeepAxes::no);
inline Tensor amin(const Tensor& x) { return amin(x, axis_range(0, x.rank())); }
// The int32 position of the first maximum or minimum. A NaN counts as one.
Tensor argmax(const Tensor& x, int axis, KeepAxes keep = KeepAxes::no);
Tensor argmin(const Tensor& x, int axis, KeepAxes keep = KeepAxes::no);
// The sum of squared differences from the mean, divided by the count less `correction`.
Tensor var(const Tensor& x, const Axes& axes, KeepAxes keep = KeepAxes::no, int correction = 1);
inline Tensor var(const Tensor& x) { return var(x, axis_range(0, x.rank())); }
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
struct Reduce final : NamedPrimitive {
  Reduce(Reduction kind, const Axes& ascending)
      : NamedPrimitive(kind == Reduction::sum ? "sum" : "amax", to_string(ascending)),
        reduction(kind),
        axes(ascending) {}
  Specs infer(const Specs& inputs) const override;
  Tensors gradient(const Backward& backward) const override;

  Reduction reduction;
  Axes axes;
};

// Softmax, or its logarithm, of float32 or float64. It runs by its definition, as fused loops.
struct Softmax final : NamedPrimitive {
  Softmax(int along, bool is_log)
      : NamedPrimitive(is_log ? "log_softmax" : "softmax", std::to_string(along)), axis(along), logarithm(is_log) {}
  Specs infer(const Specs& inputs) const override { return inputs; }
  Tensors gradient(const Backward& backward) const override;
  Tensors definition(const Tensors& inputs) const override;

  int axis;
  bool logarithm;
};

}  // namespace fovea
