#include "fovea/ops/indexing.h"

#include "fovea/ops/checks.h"
#include "fovea/ops/ops.h"

namespace fovea {
namespace {

// Checks indices into `axis` of `shape`, and gives them the three axes that the primitives take.
Tensor folded_indices(const char* op, const Shape& shape, const Tensor& indices, int axis) {
  Shape repeated = indices.shape();
  bool fits = repeated.rank() == shape.rank();
  for (int i = 0; fits && i < shape.rank(); ++i) fits = i == axis || repeated[i] == 1 || repeated[i] == shape[i];
  if (!fits) {
    fail("{}: indices {} must have the rank of {}, and its size or 1 on every axis but {}", op, repeated, shape, axis);
  }
  // On each side of the axis, the indices are either shared by everything or spelled out.
  const Shape given = around_axis(repeated, axis);
  for (int i = 0; i < shape.rank(); ++i) {
    if (i != axis && given[i < axis ? 0 : 2] != 1) repeated[i] = shape[i];
  }
  return reshape(broadcast_to(checked_indices(op, indices, shape[axis]), repeated), around_axis(repeated, axis));
}

Tensor add_at(const Tensor& values, const Tensor& indices, int64_t size) {
  return apply<ScatterAdd>({values.dtype() == DType::bfloat16 ? widen(values) : values, indices}, size);
}

}  // namespace

Specs CheckIndices::infer(const Specs& inputs) const {
  if (inputs[0].dtype != DType::int32) {
    fail("{}: indices must be int32, not {}; convert them with cast(x, DType::int32)", op, inputs[0]);
  }
  if (size < 1 && inputs[0].shape.count() > 0) fail("{}: there is nothing for indices {} to pick", op, inputs[0].shape);
  return inputs;
}

std::string CheckIndices::message_for(int32_t bad_index) const {
  return fmt::format("{}: index {} is out of range; it must be 0 to {}", op, bad_index, size - 1);
}

Tensor checked_indices(const char* op, const Tensor& indices, int64_t size) {
  return apply<CheckIndices>({indices}, op, size);
}

Specs Gather::infer(const Specs& inputs) const { return {inputs[0].with(inputs[0].shape.with(1, inputs[1].shape[1]))}; }

Tensors Gather::gradient(const Backward& backward) const {
  return {add_at(backward.grad(), backward.inputs[1], backward.inputs[0].size(1)), {}};
}

Tensors ScatterAdd::gradient(const Backward& backward) const {
  return {apply<Gather>({backward.grad(), backward.inputs[1]}), {}};
}

Tensor take(const Tensor& x, const Tensor& indices, int axis) {
  axis = checked_axis("take", x.shape(), axis);
  const Tensor list = reshape(checked_indices("take", indices, x.size(axis)), {1, indices.count(), 1});
  const Tensor taken = apply<Gather>({reshape(x, around_axis(x.shape(), axis)), list});
  return reshape(taken, replace_axes(x.shape(), axis, axis + 1, indices.shape()));
}

Tensor gather(const Tensor& x, const Tensor& indices, int axis) {
  axis = checked_axis("gather", x.shape(), axis);
  const Tensor folded = folded_indices("gather", x.shape(), indices, axis);
  const Tensor gathered = apply<Gather>({reshape(x, around_axis(x.shape(), axis)), folded});
  return reshape(gathered, x.shape().with(axis, indices.size(axis)));
}

Tensor scatter_add(const Tensor& x, const Tensor& indices, const Tensor& values, int axis) {
  axis = checked_axis("scatter_add", x.shape(), axis);
  require_arithmetic("scatter_add", x.spec());
  const Tensor folded = folded_indices("scatter_add", x.shape(), indices, axis);
  require_spec("scatter_add", "`values`", values.spec(), x.spec().with(x.shape().with(axis, indices.size(axis))));
  const Tensor sums = add_at(reshape(values, around_axis(values.shape(), axis)), folded, x.size(axis));
  return cast(x + reshape(sums, x.shape()), x.dtype());
}

Tensor one_hot(const Tensor& indices, int64_t classes, DType dtype) {
  // Loops on int32 compute in float64, at half the speed. float32 holds every index up to 2^24.
  const DType compared = classes <= 1 << 24 ? DType::float32 : DType::int32;
  const Tensor wanted = unsqueeze(cast(checked_indices("one_hot", indices, classes), compared), -1);
  return cast(equal(wanted, cast(arange(classes, indices.device()), compared)), dtype);
}

}  // namespace fovea
