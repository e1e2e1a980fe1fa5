#pragma once

#include "fovea/tensor/primitive.h"

namespace fovea {

// One size may be -1: whatever is left.
Tensor reshape(const Tensor& x, const Shape& shape);
// These drop and add an axis of size 1.
Tensor squeeze(const Tensor& x, int axis);
Tensor unsqueeze(const Tensor& x, int axis);
// Joins the axes from `first` to `last`, both included, into one.
Tensor flatten(const Tensor& x, int first = 0, int last = -1);
// Axis i of the result is axis `order[i]` of `x`.
Tensor permute(const Tensor& x, const Axes& order);
Tensor transpose(const Tensor& x, int first = -2, int second = -1);
// Every `step`-th element from `start` up to but not including `stop`.
Tensor slice(const Tensor& x, int axis, int64_t start, int64_t stop, int64_t step = 1);
Tensor flip(const Tensor& x, int axis);
// Into `parts` equal pieces.
Tensors split(const Tensor& x, int axis, int parts);
Tensor broadcast_to(const Tensor& x, const Shape& shape);
Tensor concat(const Tensors& parts, int axis);
// Along a new axis.
Tensor stack(const Tensors& parts, int axis);

// Takes no step in a program: the output shares the input's memory.
struct Reshape final : NamedPrimitive {
  explicit Reshape(const Shape& result) : NamedPrimitive("reshape", to_string(result)), shape(result) {}
  Specs infer(const Specs& inputs) const override;
  Tensors gradient(const Backward& backward) const override;

  Shape shape;
};

// Element (i, j, ...) of a view is element offset + i * strides[0] + j * strides[1] + ... of its input.
struct StridedLayout {
  Shape shape;
  Strides strides;
  int64_t offset = 0;
};
StridedLayout broadcast_layout(const StridedLayout& layout, const Shape& shape);

// Needs no kernel: fusion turns it into a strided load.
struct StridedView : NamedPrimitive {
  using NamedPrimitive::NamedPrimitive;
  virtual StridedLayout layout(const Shape& input) const = 0;
  Specs infer(const Specs& inputs) const final { return {inputs[0].with(layout(inputs[0].shape).shape)}; }
};

struct Permute final : StridedView {
  explicit Permute(const Axes& axes) : StridedView("permute", to_string(axes)), order(axes) {}
  StridedLayout layout(const Shape& input) const override;
  Tensors gradient(const Backward& backward) const override;

  Axes order;
};

// Every `step`-th element from `start` up to `stop`. A flip is the whole axis with a step of -1.
struct Slice final : StridedView {
  Slice(int along, int64_t first, int64_t past_last, int64_t distance);
  StridedLayout layout(const Shape& input) const override;
  Tensors gradient(const Backward& backward) const override;

  int axis;
  int64_t start, stop, step;
};

struct Broadcast final : StridedView {
  explicit Broadcast(const Shape& result) : StridedView("broadcast_to", to_string(result)), shape(result) {}
  StridedLayout layout(const Shape& input) const override;
  Tensors gradient(const Backward& backward) const override;

  Shape shape;
};

struct Concat final : NamedPrimitive {
  explicit Concat(int along) : NamedPrimitive("concat", std::to_string(along)), axis(along) {}
  Specs infer(const Specs& inputs) const override;
  Tensors gradient(const Backward& backward) const override;

  int axis;
};

}  // namespace fovea
