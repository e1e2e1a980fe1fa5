#pragma once

#include <functional>

#include "fovea/tensor/tensor.h"

namespace fovea {

// Gives `target`, and every copy of it, the value of `value`, which has the same spec, and cuts its history.
// Expressions built earlier keep the old value. Inside `compile` all reads see the old values, a tensor may be
// assigned once, and the writes take effect when the call ends.
void assign(const Tensor& target, const Tensor& value);
// All values are computed, together, before any target changes.
void assign(const Tensors& targets, const Tensors& values);
// Assigns what `next` makes of the targets' latest values. Unlike `assign`, it may be repeated inside `compile`: it
// then starts from the values that are waiting to be written.
void assign_in_turn(const Tensors& targets, const std::function<Tensors(const Tensors&)>& next);
// From the host's memory, which holds `target.spec().bytes()` bytes. Not inside `compile`.
void assign_bytes(const Tensor& target, const void* bytes);

// Inside `compile`: unless the one-element `condition` is non-zero, none of the call's assignments takes effect,
// whether made before this or after. Conditions add up.
void commit_only_if(const Tensor& condition);

bool is_tracing();

}  // namespace fovea
