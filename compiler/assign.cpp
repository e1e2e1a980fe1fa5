#include "fovea/compiler/assign.h"

#include "fovea/compiler/trace.h"

namespace fovea {

void assign(const Tensor& target, const Tensor& value) { assign(Tensors{target}, Tensors{value}); }

void assign(const Tensors& targets, const Tensors& values) {
  if (targets.size() != values.size()) fail("assign: {} targets came with {} values", targets.size(), values.size());
  for (size_t i = 0; i < targets.size(); ++i) {
    if (targets[i].spec() != values[i].spec()) {
      fail("assign: the target is {}, but the value is {}", targets[i].spec(), values[i].spec());
    }
  }
  if (is_tracing()) {
    for (size_t i = 0; i < targets.size(); ++i) record_assignment(targets[i], values[i]);
    return;
  }
  evaluate(values);
  // Holding the values apart from their tensors makes `overwrite` set aside those that are also targets.
  std::vector<Value> held;
  for (const Tensor& value : values) held.push_back(value.value());
  for (size_t i = 0; i < targets.size(); ++i) {
    Buffer& destination = Storage::overwrite(targets[i]);
    destination.copy_from(*Storage::of(held[i]));
  }
}

void assign_bytes(const Tensor& target, const void* bytes) {
  if (is_tracing()) fail("assign_bytes cannot be used inside `compile`");
  Storage::overwrite(target).write(bytes);
}

}  // namespace fovea
