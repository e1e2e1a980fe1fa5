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
struct Reshape final : Primitive {
  explicit Reshape(const Shape& result) : shape(result) {}
  std::string name() const override { return "reshape"; }
  std::optional<std::string> attributes() const override { return to_string(shape); }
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
struct StridedView : Primitive {
  virtual StridedLayout layout(const Shape& input) const = 0;
  Specs infer(const Specs& inputs) const final { return {inputs[0].with(layout(inputs[0].shape).shape)}; }
};

struct Permute final : StridedView {
  explicit Permute(const Axes& axes) : order(axes) {}
  std::string name() const override { return "permute"; }
  std::optional<std::string> attributes() const override { return to_string(order); }
  StridedLayout layout(const Shape& input) const override;
  Tensors gradient(const Backward& backward) const override;

  Axes order;
};

struct Slice final : StridedView {
  Slice(int along, int64_t first, int64_t past_last) : axis(along), start(first), stop(past_last) {}
  std::string name() const override { return "slice"; }
  std::optional<std::string> attributes() const override { return to_string(Shape{axis, start, stop}); }
  StridedLayout layout(const Shape& input) const override;
  Tensors gradient(const Backward& backward) const override;

  int axis;
  int64_t start, stop;
};

// `count` elements that lie `step` apart. A flip is the whole axis with a step of -1.
struct SteppedSlice final : StridedView {
  SteppedSlice(int along, int64_t first, int64_t elements, int64_t distance)
      : axis(along), start(first), count(elements), step(distance) {}
  std::string name() const override { return step < 0 ? "flip" : "stepped_slice"; }
  std::optional<std::string> attributes() const override { return to_string(Shape{axis, start, count, step}); }
  StridedLayout layout(const Shape& input) const override;
  Tensors gradient(const Backward& backward) const override;

  int axis;
  int64_t start, count, step;
};

struct Broadcast final : StridedView {
  explicit Broadcast(const Shape& result) : shape(result) {}
  std::string name() const override { return "broadcast_to"; }
  std::optional<std::string> attributes() const override { return to_string(shape); }
  StridedLayout layout(const Shape& input) const override;
  Tensors gradient(const Backward& backward) const override;

  Shape shape;
};

struct Concat final : Primitive {
  explicit Concat(int along) : axis(along) {}
  std::string name() const override { return "concat"; }
  std::optional<std::string> attributes() const override { return std::to_string(axis); }
  Specs infer(const Specs& inputs) const override;
  Tensors gradient(const Backward& backward) const override;

  int axis;
};

}  // namespace fovea
