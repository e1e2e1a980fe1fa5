#pragma once

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "fovea/compiler/passes.h"

namespace fovea {

// Whether FOVEA_DEBUG_NAN is set. Programs then run unoptimised, a step at a time, and stop at the first NaN.
inline bool is_debugging_nans() {
  const char* setting = std::getenv("FOVEA_DEBUG_NAN");
  return setting && *setting && *setting != '0';
}

// A program that is loaded on its device, with its buffers.
class LoadedProgram {
 public:
  LoadedProgram(Device device, BoundProgram bound)
      : device_(device), bound_(std::move(bound)), executable_(backend_for(device).load(bound_.program)) {}

  // Each allocates the arena if it is null.
  void bind() {
    if (!bound_.buffers[0]) bound_.buffers[0] = allocate(device_, bound_.program.arena_bytes);
    addresses_.clear();
    for (const auto& buffer : bound_.buffers) {
      buffer->bring_back();
      addresses_.push_back(buffer->data());
    }
  }

  void run() {
    bind();
    is_debugging_nans() ? run_until_nan() : executable_->run(addresses_);
  }

  std::vector<double> time_steps() {
    bind();
    return executable_->time_steps(addresses_);
  }

  const Program& program() const { return bound_.program; }
  // The arena comes first. Any may be swapped for another of its size.
  Buffers& buffers() { return bound_.buffers; }
  size_t workspace_bytes() const { return executable_->workspace_bytes(); }

 private:
  static bool holds_nan(const Buffer& buffer, size_t offset, const TensorSpec& spec) {
    return visit_dtype(spec.dtype, [&]<typename T>(T) {
      std::vector<T> values(spec.shape.count());
      buffer.read(values.data(), offset, spec.bytes());
      return std::ranges::any_of(values, [](T value) { return std::isnan(static_cast<double>(value)); });
    });
  }

  void run_until_nan() {
    const auto any_nan = [&](const std::vector<Place>& places, const Specs& specs) {
      for (size_t i = 0; i < places.size(); ++i) {
        if (holds_nan(*bound_.buffers[places[i].buffer], places[i].offset, specs[i])) return true;
      }
      return false;
    };
    for (const Step& step : bound_.program.steps) {
      const bool was_given_nan = any_nan(step.inputs, step.input_specs);
      const auto alone = backend_for(device_).load({{step}, bound_.program.arena_bytes});
      alone->run(addresses_);
      if (!any_nan(step.outputs, step.output_specs)) continue;
      fail("the first NaN was {} `{}`{}{}", was_given_nan ? "in the stored data given to" : "made by", to_string(step),
           *step.scope ? " in " : "", step.scope);
    }
  }

  Device device_;
  BoundProgram bound_;
  std::unique_ptr<Executable> executable_;
  std::vector<void*> addresses_;
};

}  // namespace fovea
