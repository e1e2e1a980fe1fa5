#pragma once

#include "fovea/compiler/graph.h"

namespace fovea {

// Lets `grad` pass through the results of a compiled function. Their node's definition is the traced graph, so the
// gradient computes the function's inner values again, and a call that is never differentiated stores none of them.
class CallHistory : public std::enable_shared_from_this<CallHistory> {
 public:
  // The traced `results` are built from `placeholders` and from the older tensors `captured`.
  CallHistory(const Tensors& results, const Tensors& placeholders, Tensors captured, const Tensors& targets);

  // The results of one call, as copies of `computed`, which the next call overwrites.
  Tensors results(const std::vector<Value>& arguments, const Buffers& computed) const;

 private:
  struct Call;

  uint64_t versions() const;

  Specs result_specs_;
  std::shared_ptr<const Tensors> captured_;
  uint64_t oldest_captured_ = UINT64_MAX;
  // The traced graph, on placeholders for the arguments and then for `captured_`. Empty if the function overwrites what
  // its results read, as a training step does.
  Tensors inputs_, outputs_;
};

}  // namespace fovea
