#include "fovea/ops/reduce.h"

#include "fovea/ops/checks.h"
#include "fovea/ops/ops.h"

namespace fovea {
namespace {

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

double count_along(const Tensor& x, const Axes& axes) {
  double count = 1;
  for (const int64_t axis : axes) count *= x.size(axis);
  return count;
}

// For a result that was computed in the accumulation type of `x`.
Tensor narrowed_like(const Tensor& x, const Tensor& result) {
  return x.dtype() == DType::bfloat16 ? cast(result, x.dtype()) : result;
}

Tensor apply_softmax(const char* op, const Tensor& x, int axis, bool logarithm) {
  require_floating(op, x.spec());
  return narrowed_like(x, apply<Softmax>({widen(x)}, checked_axis(op, x.shape(), axis), logarithm));
}

}  // namespace

Specs Reduce::infer(const Specs& inputs) const {
  require_arithmetic(name(), inputs[0]);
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

Tensor sum(const Tensor& x, const Axes& axes, KeepAxes keep) { return reduce("sum", Reduction::sum, x, axes, keep); }

Tensor mean(const Tensor& x, const Axes& axes, KeepAxes keep) {
  require_arithmetic("mean", x.spec());
  const bool is_wide = x.dtype() == accumulation_type(x.dtype());
  const Tensor total = reduce("mean", Reduction::sum, is_wide ? x : widen(x), axes, keep);
  return narrowed_like(x, total / count_along(x, axes));
}

Tensor amax(const Tensor& x, const Axes& axes, KeepAxes keep) { return reduce("amax", Reduction::max, x, axes, keep); }

Tensor amin(const Tensor& x, const Axes& axes, KeepAxes keep) {
  return 0 - reduce("amin", Reduction::max, -x, axes, keep);  // Negating would turn a minimum of 0 into -0.
}

Tensor argmax(const Tensor& x, int axis, KeepAxes keep) {
  axis = checked_axis("argmax", x.shape(), axis);
  Tensor positions = arange(x.size(axis), x.device());
  for (int later = axis + 1; later < x.rank(); ++later) positions = unsqueeze(positions, -1);
  const Tensor is_maximum = where(equal(x, x), equal(x, amax(x, {axis}, KeepAxes::yes)), 1);
  return amin(where(is_maximum, positions, x.size(axis)), {axis}, keep);
}

Tensor argmin(const Tensor& x, int axis, KeepAxes keep) { return argmax(-x, axis, keep); }

Tensor var(const Tensor& x, const Axes& axes, KeepAxes keep, int correction) {
  const Tensor squares = sum(square(x - mean(widen(x), axes, KeepAxes::yes)), axes, keep);
  return narrowed_like(x, squares / std::max(count_along(x, axes) - correction, 0.0));
}

Tensor logsumexp(const Tensor& x, const Axes& axes, KeepAxes keep) {
  // Any shift near the maximum serves. No gradient flows through `floor`, and none is needed.
  const Tensor highest = floor(widen(reduce("logsumexp", Reduction::max, x, axes, KeepAxes::yes)));
  const Tensor shift = where(is_finite(highest), highest, 0), total = sum(exp(x - shift), axes, keep);
  return narrowed_like(x, log(total) + reshape(shift, total.shape()));
}

Tensors Softmax::definition(const Tensors& inputs) const {
  const Tensor shifted = inputs[0] - amax(inputs[0], {axis}, KeepAxes::yes);
  const Tensor weights = exp(shifted);
  const auto total = [&](const Tensor& terms) { return sum(terms, {axis}, KeepAxes::yes); };
  if (!logarithm) return {weights / total(weights)};
  // The maximum's weight of 1 stays out of the sum, so that a probability near 1 keeps the digits of its logarithm.
  const Tensor is_maximum = shifted >= 0;
  return {shifted - log1p(total(weights - is_maximum) + (total(is_maximum) - 1))};
}

Tensors Softmax::gradient(const Backward& backward) const {
  const Tensor &y = backward.output(), &g = backward.grad();
  return {logarithm ? g - exp(y) * sum(g, {axis}, KeepAxes::yes) : y * (g - sum(g * y, {axis}, KeepAxes::yes))};
}

Tensor softmax(const Tensor& x, int axis) { return apply_softmax("softmax", x, axis, false); }

Tensor log_softmax(const Tensor& x, int axis) { return apply_softmax("log_softmax", x, axis, true); }

// Each round doubles the number of elements that every sum covers.
Tensor cumsum(const Tensor& x, int axis) {
  const int64_t size = x.size(checked_axis("cumsum", x.shape(), axis));
  Tensor sums = x.dtype() == DType::bfloat16 ? widen(x) : x;
  for (int64_t covered = 1; covered < size; covered *= 2) {
    sums = sums + pad(slice(sums, axis, 0, size - covered), axis, covered, 0);
  }
  return cast(sums, x.dtype());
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
