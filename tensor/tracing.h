#pragma once

#include <unordered_map>

#include "fovea/tensor/node.h"

namespace fovea {

// What a function depends on besides its arguments, and what it assigns. Tensors, ops and layers note it here while
// `compile` traces the function.
struct Tracing {
  // Is given the number of earlier calls.
  using Supplier = std::function<Tensor(uint64_t call)>;

  // Nodes from before the trace stand for fixed values.
  bool is_older(const Node& node) const { return node.id < first_id; }

  // An input besides the arguments, which `supplier` gives before each call.
  Tensor add_input(const TensorSpec& spec, Supplier supplier) {
    suppliers.push_back(std::move(supplier));
    return inputs.emplace_back(make_leaf(spec));
  }

  uint64_t first_id = Node::next_id();
  Tensors inputs;                              // placeholders for the arguments, and then for the added inputs
  std::vector<Supplier> suppliers;             // for the added inputs
  std::unordered_map<Value, Tensor> captured;  // the older tensors that the function has read
  // The trace is out of date once one of these is true: a variable that it read names another tensor.
  std::unordered_set<std::shared_ptr<bool>> rebound;
  // The trace serves only the calls for which all of these hold, such as those in training mode.
  std::vector<std::function<bool()>> assumptions;

  Tensors targets;                             // of `assign`, which takes effect when the call ends
  std::unordered_map<Value, Tensor> assigned;  // the new value of each
  Tensor condition;                            // from `commit_only_if`, if that was called
};

// Null unless this thread is tracing a function.
inline thread_local Tracing* tracing = nullptr;

}  // namespace fovea
