#pragma once

#include "fovea/autograd/gradcheck.h"
#include "fovea/nn/module.h"

namespace fovea {

// Checks the gradients of a layer's input and of each of its trained parameters. The layer may have any type and
// device: it works on float64 copies meanwhile, and is left as it was. To check it as it trains, call this while a
// training ForwardPass is alive.
GradcheckResult gradcheck(const Layer& layer, const Tensor& input, const GradcheckOptions& options = {});

// The same for any module, which `function` calls on the inputs.
GradcheckResult gradcheck(const Module& module, const std::function<Tensor(const Tensors&)>& function,
                          const Tensors& inputs, GradcheckOptions options = {});

}  // namespace fovea
