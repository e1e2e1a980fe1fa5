#include "fovea/compiler/loaded_program.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

namespace fovea {

static bool holds_nan(const Buffer& buffer, size_t offset, const TensorSpec& spec) {
  return visit_dtype(spec.dtype, [&]<typename T>(T) {
    std::vector<T> values(spec.shape.count());
    buffer.read(values.data(), offset, spec.bytes());
    return std::any_of(values.begin(), values.end(), [](T value) { return std::isnan(static_cast<double>(value)); });
  });
}

bool is_debugging_nans() {
  const char* setting = std::getenv("FOVEA_DEBUG_NAN");
  return setting && *setting && *setting != '0';
}

void LoadedProgram::bind() {
  if (!bound_.buffers[0]) bound_.buffers[0] = allocate(device_, bound_.program.arena_bytes);
  addresses_.clear();
  for (const auto& buffer : bound_.buffers) {
    buffer->bring_back();
    addresses_.push_back(buffer->data());
  }
}

void LoadedProgram::run() {
  bind();
  is_debugging_nans() ? run_until_nan() : executable_->run(addresses_);
}

std::vector<double> LoadedProgram::time_steps() {
  bind();
  return executable_->time_steps(addresses_);
}

void LoadedProgram::run_until_nan() {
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

}  // namespace fovea
