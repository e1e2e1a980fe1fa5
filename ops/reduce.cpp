#include "fovea/ops/reduce.h"

#include <algorithm>

#include "fovea/ops/checks.h"
#include "fovea/ops/pointwise.h"
#include "fovea/ops/view.h"

namespace fovea {
namespace {

Axes all_axes(const Tensor& x) {
  Axes axes;
  for (int axis = 0; axis < x.rank(); ++axis) axes.push_back(axis);
  return axes;
}

Tensor reduce(const char* op, Reduction reduction, const Tensor& x, const Axes& axes, KeepAxes keep) {
  std::array<bool, Shape::kMaxRank> reduced{};
  for (const int64_t axis : axes) {
    if (std::exchange(reduced[checked_axis(op, x.shape(), axis)], true)) fail("{}: {} repeats an axis", op, axes);
  }
  Axes ascending;
  Shape kept;
  for (int axis = 0; axis < x.rank(); ++axis) reduced[axis] ? ascending.push_back(axis) : kept.push_back(x.size(axis));
  Tensor result = apply<Reduce>({x}, reduction, ascending);
  return keep == KeepAxes::yes ? result : reshape(result, kept);
}

}  // namespace

Specs Reduce::infer(const Specs& inputs) const {
  require_floating(name(), inputs[0]);
  Shape shape = inputs[0].shape;
  for (const int64_t axis : axes) {
    if (reduction == Reduction::max && shape[axis] == 0) fail("amax: axis {} of {} is empty", axis, inputs[0].shape);
    shape[axis] = 1;
  }
  return {inputs[0].with(shape)};
}

Tensors Reduce::gradient(const Backward& backward) const {
  const Tensor& x = backward.inputs[0];
  if (reduction == Reduction::sum) return {broadcast_to(backward.grad(), x.shape())};
  // Not the output, which may have been evaluated apart from this x, and so differ in the last bit.
  const Tensor is_maximum = equal(x, amax(x, axes, KeepAxes::yes));
  return {where(is_maximum, backward.grad() / sum(widen(is_maximum), axes, KeepAxes::yes), 0)};
}

Tensor sum(const Tensor& x) { return sum(x, all_axes(x)); }

Tensor sum(const Tensor& x, const Axes& axes, KeepAxes keep) { return reduce("sum", Reduction::sum, x, axes, keep); }

Tensor mean(const Tensor& x) { return mean(x, all_axes(x)); }

Tensor mean(const Tensor& x, const Axes& axes, KeepAxes keep) {
  require_floating("mean", x.spec());
  const bool is_narrow = x.dtype() == DType::bfloat16;
  const Tensor total = reduce("mean", Reduction::sum, is_narrow ? widen(x) : x, axes, keep);
  double count = 1;
  for (const int64_t axis : axes) count *= x.size(axis);
  return is_narrow ? cast(total / count, x.dtype()) : total / count;
}

Tensor amax(const Tensor& x) { return amax(x, all_axes(x)); }

Tensor amax(const Tensor& x, const Axes& axes, KeepAxes keep) { return reduce("amax", Reduction::max, x, axes, keep); }

Tensor softmax(const Tensor& x) {
  require_floating("softmax", x.spec());
  const Tensor weights = exp(widen(x) - amax(x, {-1}, KeepAxes::yes));
  return cast(weights / sum(weights, {-1}, KeepAxes::yes), x.dtype());
}

Tensor sum_to(const Tensor& x, const Shape& shape) {
  if (broadcast_shapes("sum_to", x.shape(), shape) != x.shape()) {
    fail("sum_to: {} is no broadcast of {}", x.shape(), shape);
  }
  Axes axes;
  const int added = x.rank() - shape.rank();
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.size(axis) != (axis < added ? 1 : shape[axis - added])) axes.push_back(axis);
  }
  return reshape(axes.rank() == 0 ? x : sum(x, axes, KeepAxes::yes), shape);
}

}  // namespace fovea
