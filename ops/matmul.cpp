#include "fovea/ops/matmul.h"

#include "fovea/ops/checks.h"
#include "fovea/ops/pointwise.h"
#include "fovea/ops/view.h"

namespace fovea {
namespace {

Shape batch_shape(const Shape& shape) { return {shape.begin(), shape.end() - 2}; }

Tensor with_batch(const Tensor& x, Shape batch) {
  batch.push_back(x.size(-2));
  batch.push_back(x.size(-1));
  return batch == x.shape() ? x : broadcast_to(x, batch);
}

}  // namespace

Specs Matmul::infer(const Specs& inputs) const {
  const Shape &a = inputs[0].shape, &b = inputs[1].shape;
  return {inputs[0].with(a.with(-2, a[options.transpose_a ? -1 : -2]).with(-1, b[options.transpose_b ? -2 : -1]))};
}

Tensors Matmul::gradient(const Backward& backward) const {
  const Tensor &a = backward.inputs[0], &b = backward.inputs[1], &g = backward.grad();
  const auto [ta, tb] = options;
  return {ta ? matmul(b, g, {tb, true}) : matmul(g, b, {false, !tb}),
          tb ? matmul(g, a, {true, ta}) : matmul(a, g, {!ta, false})};
}

int64_t Matmul::multiply_adds(const Specs& inputs) const { return infer(inputs)[0].shape.count() * depth(inputs); }

Tensor matmul(const Tensor& a, const Tensor& b, MatmulOptions options) {
  require_floating("matmul", a.spec());
  if (a.rank() < 2 || b.rank() < 2 || a.dtype() != b.dtype()) {
    fail("matmul: {} and {} are not matrices of one type", a.spec(), b.spec());
  }
  const int64_t columns = a.size(options.transpose_a ? -2 : -1), rows = b.size(options.transpose_b ? -1 : -2);
  if (columns != rows) fail("matmul: {} has {} columns, but {} has {} rows", a.shape(), columns, b.shape(), rows);
  const Shape batch = broadcast_shapes("matmul", batch_shape(a.shape()), batch_shape(b.shape()));
  return apply<Matmul>({with_batch(a, batch), with_batch(b, batch)}, options);
}

}  // namespace fovea
