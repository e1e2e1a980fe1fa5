#include "fovea/compiler/assign.h"

#include "fovea/ops/ops.h"
#include "fovea/tensor/tracing.h"

namespace fovea {
namespace {

void record_assignment(const Tensor& target, const Tensor& value) {
  if (!tracing->is_older(*target.value().node)) {
    fail("assign: inside `compile`, the target must be a tensor from outside, not an argument or one made there");
  }
  if (!tracing->assigned.try_emplace(target.value(), value).second) {
    fail("assign: a tensor ({}) was assigned twice in one compiled call", target.spec());
  }
  tracing->targets.push_back(target);
}

// Withdraws the assignment that is waiting for `target` and gives its value; without one, gives `target` itself.
Tensor withdraw_assignment(const Tensor& target) {
  if (!tracing || !tracing->assigned.contains(target.value())) return target;
  std::erase_if(tracing->targets, [&](const Tensor& other) { return other.value() == target.value(); });
  return tracing->assigned.extract(target.value()).mapped();
}

}  // namespace

bool is_tracing() { return tracing != nullptr; }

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
  const std::vector<Value> held = mapped(values, &Tensor::value);
  for (size_t i = 0; i < targets.size(); ++i) {
    Buffer& destination = Storage::overwrite(targets[i]);
    destination.copy_from(*Storage::of(held[i]));
  }
}

void assign_in_turn(const Tensors& targets, const std::function<Tensors(const Tensors&)>& next) {
  assign(targets, next(mapped(targets, withdraw_assignment)));
}

void assign_bytes(const Tensor& target, const void* bytes) {
  if (is_tracing()) fail("assign_bytes cannot be used inside `compile`");
  Storage::overwrite(target).write(bytes);
}

void commit_only_if(const Tensor& condition) {
  if (!tracing) fail("commit_only_if: outside `compile`, assignments take effect at once and cannot be held back");
  if (condition.count() != 1) fail("commit_only_if: the condition has shape {}, not one element", condition.shape());
  const Tensor flag = reshape(condition, {});
  tracing->condition = tracing->condition.defined() ? where(tracing->condition, flag, 0) : flag;
}

}  // namespace fovea
