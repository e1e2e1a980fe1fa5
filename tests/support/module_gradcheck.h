#pragma once

#include "fovea/nn/module.h"

namespace fovea::testing {

// Checks, in a training pass, the gradient of `function` for each of `inputs` and of the float64 module's parameters
// against a central difference along a random direction. Gives the names of those that disagree.
std::string module_gradcheck(const Module& module, const std::function<Tensor()>& function, const Tensors& inputs);

}  // namespace fovea::testing
