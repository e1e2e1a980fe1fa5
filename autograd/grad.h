#pragma once

#include "fovea/tensor/primitive.h"

namespace fovea {

// The gradients of a one-element `loss`, as new lazy tensors. An input that it does not depend on gets zeros.
Tensors grad(const Tensor& loss, const Tensors& inputs);
// The gradients of the sum over i of sum(outputs[i] * output_grads[i]).
Tensors grad(const Tensors& outputs, const Tensors& output_grads, const Tensors& inputs);

// The same value, through which no gradient flows.
Tensor stop_gradient(const Tensor& x);

// The value of `output`, whose gradient reaches `inputs` through `rule` instead of through the ops that made it.
// The rule returns one gradient for each input. It takes the tensors that it needs from its argument, so list them all
// in `inputs`; an undefined tensor stands for a gradient of zero.
Tensor with_gradient(const Tensor& output, const Tensors& inputs, std::function<Tensors(const Backward&)> rule);

}  // namespace fovea
