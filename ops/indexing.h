#pragma once

// Indices are int32, and count from 0. One that is out of range is an error when the result is computed; on a GPU,
// the error comes when a value is next read.

#include "fovea/tensor/primitive.h"

namespace fovea {

// The slices of `x` at `indices` along one axis, as PyTorch's index_select. The indices' shape, which may have any
// rank, takes the place of that axis.
Tensor take(const Tensor& x, const Tensor& indices, int axis);

// One element for each index, as PyTorch's take_along_dim: for axis 1, result[i][j] = x[i][indices[i][j]]. The indices
// have the rank of `x`, and on every other axis its size or 1.
Tensor gather(const Tensor& x, const Tensor& indices, int axis);

// The transpose of `gather`: `x` with each of `values` added where `gather` would have read it. Values that meet are
// added in their order, so every run gives the same bits.
Tensor scatter_add(const Tensor& x, const Tensor& indices, const Tensor& values, int axis);

// Adds a last axis of `classes` elements, which is 1 at the index and 0 elsewhere.
Tensor one_hot(const Tensor& indices, int64_t classes, DType dtype = DType::float32);

// The same indices, once they are known to lie below `size`. An error names `op`.
Tensor checked_indices(const char* op, const Tensor& indices, int64_t size);

// A GPU cannot stop at a bad index: it notes the fault and gives 0 in its place, so that no later kernel strays.
struct CheckIndices final : NamedPrimitive {
  CheckIndices(const char* user, int64_t limit)
      : NamedPrimitive("check_indices", fmt::format("for {} below {}", user, limit)), op(user), size(limit) {}
  Specs infer(const Specs& inputs) const override;

  std::string message_for(int32_t bad_index) const;

  std::string op;
  int64_t size;
};

// The next two work along the middle axis of three, and trust their indices, which are [B or 1, K, C or 1].

// From (x [B, S, C], indices) to [B, K, C].
struct Gather final : NamedPrimitive {
  Gather() : NamedPrimitive("gather") {}
  Specs infer(const Specs& inputs) const override;
  Tensors gradient(const Backward& backward) const override;
};

// From (values [B, K, C], indices) to their sums [B, size, C]. For any type but bfloat16 and uint8.
struct ScatterAdd final : NamedPrimitive {
  explicit ScatterAdd(int64_t axis_size) : NamedPrimitive("scatter_add", std::to_string(axis_size)), size(axis_size) {}
  Specs infer(const Specs& inputs) const override { return {inputs[0].with(inputs[0].shape.with(1, size))}; }
  Tensors gradient(const Backward& backward) const override;

  int64_t size;
};

}  // namespace fovea
