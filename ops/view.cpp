#include "fovea/ops/view.h"

#include <cstdlib>

#include "fovea/ops/checks.h"
#include "fovea/ops/ops.h"

namespace fovea {

Specs Reshape::infer(const Specs& inputs) const {
  if (shape.count() != inputs[0].shape.count()) fail("reshape: {} cannot become {}", inputs[0].shape, shape);
  return {inputs[0].with(shape)};
}

Tensors Reshape::gradient(const Backward& backward) const {
  return {reshape(backward.grad(), backward.inputs[0].shape())};
}

Tensor reshape(const Tensor& x, const Shape& shape) {
  const int64_t* open = std::find(shape.begin(), shape.end(), -1);
  const int64_t others = -shape.count();
  if (open == shape.end()) return apply<Reshape>({x}, shape);
  if (others <= 0 || x.count() % others != 0) fail("reshape: {} cannot become {}", x.shape(), shape);
  return apply<Reshape>({x}, shape.with(open - shape.begin(), x.count() / others));
}

Tensor squeeze(const Tensor& x, int axis) {
  axis = checked_axis("squeeze", x.shape(), axis);
  if (x.size(axis) != 1) fail("squeeze: axis {} of {} does not have size 1", axis, x.shape());
  return reshape(x, replace_axes(x.shape(), axis, axis + 1, {}));
}

Tensor unsqueeze(const Tensor& x, int axis) {
  const int position = axis < 0 ? axis + x.rank() + 1 : axis;
  if (position < 0 || position > x.rank()) fail("a tensor of shape {} cannot get a new axis {}", x.shape(), axis);
  return reshape(x, replace_axes(x.shape(), position, position, {1}));
}

Tensor flatten(const Tensor& x, int first, int last) {
  if (x.rank() == 0) return reshape(x, {1});
  const Shape& shape = x.shape();
  const int begin = checked_axis("flatten", shape, first), end = checked_axis("flatten", shape, last) + 1;
  if (begin >= end) fail("flatten: axis {} of {} comes after axis {}", first, shape, last);
  return reshape(x, replace_axes(shape, begin, end, {Shape(shape.begin() + begin, shape.begin() + end).count()}));
}

StridedLayout Permute::layout(const Shape& input) const {
  const Strides strides = contiguous_strides(input);
  StridedLayout result;
  for (const int64_t axis : order) {
    result.shape.push_back(input[axis]);
    result.strides.push_back(strides[axis]);
  }
  return result;
}

Tensors Permute::gradient(const Backward& backward) const {
  Axes inverse = order;
  for (int axis = 0; axis < order.rank(); ++axis) inverse[order[axis]] = axis;
  return {permute(backward.grad(), inverse)};
}

Tensor permute(const Tensor& x, const Axes& order) {
  Axes axes;
  unsigned named = 0;
  for (const int64_t axis : order) {
    axes.push_back(checked_axis("permute", x.shape(), axis));
    named |= 1U << axes[-1];
  }
  if (axes.rank() != x.rank() || named + 1 != 1U << x.rank()) {
    fail("permute: {} does not name each axis of {} once", order, x.shape());
  }
  return apply<Permute>({x}, axes);
}

Tensor transpose(const Tensor& x, int first, int second) {
  Axes order = axis_range(0, x.rank());
  std::swap(order[checked_axis("transpose", x.shape(), first)], order[checked_axis("transpose", x.shape(), second)]);
  return permute(x, order);
}

Slice::Slice(int along, int64_t first, int64_t past_last, int64_t distance)
    : StridedView(distance < 0 ? "flip" : "slice", to_string(Shape{along, first, past_last, distance})),
      axis(along),
      start(first),
      stop(past_last),
      step(distance) {}

StridedLayout Slice::layout(const Shape& input) const {
  const Strides strides = contiguous_strides(input);
  return {input.with(axis, ceil_div(stop - start, std::abs(step))), strides.with(axis, strides[axis] * step),
          (step < 0 ? stop - 1 : start) * strides[axis]};
}

Tensors Slice::gradient(const Backward& backward) const {
  Tensor g = backward.grad();
  if (step < 0) return {flip(g, axis)};
  if (step > 1) {  // Zeros go between the elements.
    const Tensor spaced = flatten(pad(unsqueeze(g, axis + 1), axis + 1, 0, step - 1), axis, axis + 1);
    g = slice(spaced, axis, 0, stop - start);
  }
  return {pad(g, axis, start, backward.inputs[0].size(axis) - stop)};
}

Tensor slice(const Tensor& x, int axis, int64_t start, int64_t stop, int64_t step) {
  axis = checked_axis("slice", x.shape(), axis);
  if (step < 1) fail("slice: the step must be positive, not {}; `flip` reverses an axis", step);
  if (start < 0 || start > stop || stop > x.size(axis)) {
    fail("slice: {} to {} is not within axis {} of {}", start, stop, axis, x.shape());
  }
  return apply<Slice>({x}, axis, start, stop, std::clamp<int64_t>(stop - start, 1, step));
}

Tensor flip(const Tensor& x, int axis) {
  axis = checked_axis("flip", x.shape(), axis);
  return apply<Slice>({x}, axis, 0, x.size(axis), -1);
}

Tensors split(const Tensor& x, int axis, int parts) {
  const int64_t size = x.size(checked_axis("split", x.shape(), axis));
  if (parts < 1 || size % parts != 0) fail("split: axis {} of {} has no {} equal parts", axis, x.shape(), parts);
  Tensors pieces;
  for (int part = 0; part < parts; ++part)
    pieces.push_back(slice(x, axis, size / parts * part, size / parts * (part + 1)));
  return pieces;
}

StridedLayout broadcast_layout(const StridedLayout& layout, const Shape& shape) {
  StridedLayout result{shape, shape, layout.offset};
  for (int back = 1; back <= shape.rank(); ++back) {
    result.strides[-back] = back <= layout.shape.rank() && layout.shape[-back] != 1 ? layout.strides[-back] : 0;
  }
  return result;
}

StridedLayout Broadcast::layout(const Shape& input) const {
  if (broadcast_shapes(name(), input, shape) != shape) fail("broadcast_to: {} cannot become {}", input, shape);
  return broadcast_layout({input, contiguous_strides(input)}, shape);
}

Tensors Broadcast::gradient(const Backward& backward) const {
  return {sum_to(backward.grad(), backward.inputs[0].shape())};
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) { return apply<Broadcast>({x}, shape); }

Specs Concat::infer(const Specs& inputs) const {
  const TensorSpec& first = inputs[0];
  int64_t total = 0;
  for (const TensorSpec& part : inputs) {
    if (part.dtype != first.dtype || part.shape.rank() != first.shape.rank() ||
        part.shape.with(axis, 0) != first.shape.with(axis, 0)) {
      fail("concat: {} and {} cannot be joined along axis {}", first, part, axis);
    }
    total += part.shape[axis];
  }
  return {first.with(first.shape.with(axis, total))};
}

Tensors Concat::gradient(const Backward& backward) const {
  Tensors grads;
  int64_t start = 0;
  for (const Tensor& part : backward.inputs) {
    grads.push_back(slice(backward.grad(), axis, start, start + part.size(axis)));
    start += part.size(axis);
  }
  return grads;
}

Tensor concat(const Tensors& parts, int axis) {
  if (parts.empty()) fail("concat: there is nothing to join");
  return apply<Concat>(parts, checked_axis("concat", parts[0].shape(), axis));
}

Tensor stack(const Tensors& parts, int axis) {
  Tensors raised;
  for (const Tensor& part : parts) {
    if (part.spec() != parts[0].spec()) fail("stack: {} and {} differ", parts[0].spec(), part.spec());
    raised.push_back(unsqueeze(part, axis));
  }
  return concat(raised, axis);
}

}  // namespace fovea
