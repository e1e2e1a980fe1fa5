#pragma once

#include "fovea/compiler/compile.h"
#include "fovea/compiler/passes.h"

namespace fovea {

// What one call of a function does.
struct Trace {
  Tensors results;
  Tensors targets, assigned;  // gated by the call's conditions
};

// Calls `function` on tensors that stand for the contents of `inputs`. All older tensors that it uses are evaluated.
Trace trace(const Compiled::Function& function, const Specs& specs, const Buffers& inputs);

// For `assign`, while tracing.
void record_assignment(const Tensor& target, const Tensor& value);

}  // namespace fovea
