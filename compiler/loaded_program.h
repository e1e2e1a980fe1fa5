#pragma once

#include "fovea/compiler/passes.h"

namespace fovea {

// Whether FOVEA_DEBUG_NAN is set. Programs then run unoptimised, a step at a time, and stop at the first NaN.
bool is_debugging_nans();

// A lowered graph, fused, planned and loaded on its device.
class LoadedProgram {
 public:
  LoadedProgram(Device device, const Graph& graph, const Buffers& destinations, bool merge_ops);

  // Each allocates the arena if it is null.
  void bind();
  void run();
  std::vector<double> time_steps();

  const Program& program() const { return plan_.program; }
  // The arena comes first. Any may be swapped for another of its size.
  Buffers& buffers() { return plan_.buffers; }
  size_t workspace_bytes() const { return executable_->workspace_bytes(); }

 private:
  void run_until_nan();

  Device device_;
  Plan plan_;
  std::unique_ptr<Executable> executable_;
  std::vector<void*> addresses_;
};

}  // namespace fovea
