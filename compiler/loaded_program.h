#pragma once

#include "fovea/compiler/passes.h"

namespace fovea {

// Whether FOVEA_DEBUG_NAN is set. Programs then run unoptimised, a step at a time, and stop at the first NaN.
bool is_debugging_nans();

// A program that is loaded on its device, with its buffers.
class LoadedProgram {
 public:
  LoadedProgram(Device device, BoundProgram bound)
      : device_(device), bound_(std::move(bound)), executable_(backend_for(device).load(bound_.program)) {}

  // Each allocates the arena if it is null.
  void bind();
  void run();
  std::vector<double> time_steps();

  const Program& program() const { return bound_.program; }
  // The arena comes first. Any may be swapped for another of its size.
  Buffers& buffers() { return bound_.buffers; }
  size_t workspace_bytes() const { return executable_->workspace_bytes(); }

 private:
  void run_until_nan();

  Device device_;
  BoundProgram bound_;
  std::unique_ptr<Executable> executable_;
  std::vector<void*> addresses_;
};

}  // namespace fovea
