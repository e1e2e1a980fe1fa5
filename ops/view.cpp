#include "fovea/ops/view.h"

#include <algorithm>

#include "fovea/ops/checks.h"
#include "fovea/ops/creation.h"
#include "fovea/ops/pointwise.h"
#include "fovea/ops/reduce.h"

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
  Axes order;
  for (int axis = 0; axis < x.rank(); ++axis) order.push_back(axis);
  std::swap(order[checked_axis("transpose", x.shape(), first)], order[checked_axis("transpose", x.shape(), second)]);
  return permute(x, order);
}

StridedLayout Slice::layout(const Shape& input) const {
  if (start < 0 || start > stop || stop > input[axis]) {
    fail("slice: {} to {} is not within axis {} of {}", start, stop, axis, input);
  }
  const Strides strides = contiguous_strides(input);
  return {input.with(axis, stop - start), strides, start * strides[axis]};
}

Tensors Slice::gradient(const Backward& backward) const {
  const TensorSpec& input = backward.inputs[0].spec();
  const auto padding = [&](int64_t size) { return full(input.with(input.shape.with(axis, size)), 0); };
  Tensors parts{backward.grad()};
  if (start > 0) parts.insert(parts.begin(), padding(start));
  if (stop < input.shape[axis]) parts.push_back(padding(input.shape[axis] - stop));
  return {concat(parts, axis)};
}

Tensor slice(const Tensor& x, int axis, int64_t start, int64_t stop) {
  return apply<Slice>({x}, checked_axis("slice", x.shape(), axis), start, stop);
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
    const int position = axis < 0 ? axis + part.rank() + 1 : axis;
    if (position < 0 || position > part.rank()) fail("stack: {} cannot get a new axis {}", part.shape(), axis);
    if (part.spec() != parts[0].spec()) fail("stack: {} and {} differ", parts[0].spec(), part.spec());
    std::vector<int64_t> sizes(part.shape().begin(), part.shape().end());
    sizes.insert(sizes.begin() + position, 1);
    raised.push_back(reshape(part, {sizes.begin(), sizes.end()}));
  }
  return concat(raised, axis);
}

}  // namespace fovea
