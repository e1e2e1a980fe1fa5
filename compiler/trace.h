#pragma once

#include "fovea/compiler/call_history.h"
#include "fovea/compiler/compile.h"
#include "fovea/compiler/passes.h"
#include "fovea/tensor/tracing.h"

namespace fovea {

// What one call of a function does.
struct Trace {
  Tensors outputs;  // the results, and then the targets' new values, which are gated by the call's conditions
  Tensors targets;
  Specs input_specs;
  Buffers inputs;  // which `outputs` read: the arguments, and then those that `dependencies.suppliers` give
  Tracing dependencies;
  std::shared_ptr<const CallHistory> history;
};

// Calls `function` on placeholders. All older tensors that it uses are evaluated.
Trace trace(const Compiled::Function& function, const Specs& arguments);

// For `assign`, while tracing.
void record_assignment(const Tensor& target, const Tensor& value);

}  // namespace fovea
