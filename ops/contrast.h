#pragma once

#include "fovea/tensor/primitive.h"

namespace fovea {

// Weighs each pixel of x, [N, H, W, C], by how unlike its surroundings it is: x (1 - cosine(x, gx^2 + gy^2)), with the
// cosine taken over channels. gx and gy come from depthwise 3x3 kernels whose middle column or row is zero. Their other
// taps are `x_taps`, [C, 3, 2, 1], and `y_taps`, [C, 2, 3, 1], whose types are as for conv2d's weight.
Tensor contrast_operator(const Tensor& x, const Tensor& x_taps, const Tensor& y_taps);

struct ContrastOperator final : NamedPrimitive {
  static constexpr double kEpsilon = 1e-6;  // added to the product of the squared lengths

  ContrastOperator() : NamedPrimitive("contrast_operator") {}
  Specs infer(const Specs& inputs) const override;
  Tensors gradient(const Backward& backward) const override;
  Tensors definition(const Tensors& inputs) const override;
  int64_t multiply_adds(const Specs& inputs) const override { return inputs[0].shape.count() * 2 * 9; }

  // The same result by a slower way, in which no value is much larger than x, gx and gy are. The definition multiplies
  // squares of squares, which overflow where an exported model is run in float16.
  static Tensor without_overflow(const Tensors& inputs);
};

// From (x, x_taps, y_taps, the output's gradient) to the gradients of the first three.
struct ContrastOperatorGrad final : NamedPrimitive {
  ContrastOperatorGrad() : NamedPrimitive("contrast_operator_grad") {}
  Specs infer(const Specs& inputs) const override { return {inputs[0], inputs[1], inputs[2]}; }
  Tensors definition(const Tensors& inputs) const override;
  int64_t multiply_adds(const Specs& inputs) const override { return 2 * ContrastOperator().multiply_adds(inputs); }
};

}  // namespace fovea
