#pragma once

#include "fovea/compiler/call_history.h"
#include "fovea/compiler/compile.h"
#include "fovea/tensor/tracing.h"

namespace fovea {

// What one call of a function does.
struct Trace : Tracing {
  Tensors outputs;        // the results, and then the targets' values after the call
  Buffers input_buffers;  // which `outputs` read in place of the placeholders
  std::shared_ptr<const CallHistory> history;
};

// Calls `function` on placeholders. All older tensors that it uses are evaluated.
Trace trace(const Compiled::Function& function, const Specs& arguments);

}  // namespace fovea
