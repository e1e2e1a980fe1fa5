#pragma once

#include <unordered_set>

#include "fovea/compiler/graph.h"

namespace fovea {

// Lets `grad` pass through the results of a compiled function. Their node's definition is the traced graph, so the
// gradient computes the function's inner values again, and a call that is never differentiated stores none of them.
class CallHistory : public std::enable_shared_from_this<CallHistory> {
 public:
  // The traced `results` are built from `placeholders` and from the older tensors `captured`.
  CallHistory(const Tensors& results, const Tensors& placeholders, Tensors captured, const Tensors& targets)
      : result_specs_(specs_of(results)), captured_(std::make_shared<const Tensors>(std::move(captured))) {
    std::unordered_set<Value> read;
    for (const Tensor& tensor : *captured_) {
      read.insert(tensor.value());
      oldest_captured_ = std::min(oldest_captured_, tensor.value().node->oldest_ancestor);
    }
    if (std::ranges::any_of(targets, [&](const Tensor& target) { return read.contains(target.value()); })) return;
    inputs_ = chained(placeholders, mapped(*captured_, [](const Tensor& tensor) { return make_leaf(tensor.spec()); }));
    outputs_ = substitute(results, chained(placeholders, *captured_), inputs_);
  }

  // The results of one call, as copies of `computed`, which the next call overwrites.
  Tensors results(const std::vector<Value>& arguments, const Buffers& computed) const {
    if (computed.empty()) return {};
    const auto call = std::make_shared<Call>();
    call->history = shared_from_this();
    Tensors tensors = std::make_shared<Node>(call, arguments, result_specs_)->output_tensors();
    Node& node = *tensors[0].value().node;
    for (size_t i = 0; i < computed.size(); ++i) {
      node.buffers.emplace_back(allocate(result_specs_[i].device, computed[i]->bytes()))->copy_from(*computed[i]);
    }
    node.omitted = std::make_unique<Node::Omitted>(Node::Omitted{captured_});

    if (node.bytes_held_by_calls > kMostHeldBytes) call->obstacle = "so long a chain of compiled calls";
    if (outputs_.empty()) call->obstacle = "a compiled function that assigns what its results read";
    if (call->obstacle) {
      node.omitted->dropped_from = node.oldest_ancestor;
      node.inputs.clear();
      node.bytes_held_by_calls = 0;
    } else {
      call->versions = versions();
      node.bytes_held_by_calls += kBytesPerCall;
      for (const Value& argument : arguments) node.bytes_held_by_calls += argument.spec().bytes();
    }
    node.oldest_ancestor = std::min(node.oldest_ancestor, oldest_captured_);
    if (!call->obstacle || tensors.size() == 1) return tensors;
    // A step's loss is often kept, and must not keep the step's other results alive.
    for (size_t i = 0; i < tensors.size(); ++i) {
      const auto alone = std::make_shared<Node>(call, std::vector<Value>{}, Specs{result_specs_[i]});
      alone->buffers = {node.buffers[i]};
      alone->omitted = std::make_unique<Node::Omitted>(*node.omitted);
      alone->oldest_ancestor = node.oldest_ancestor;
      tensors[i] = Value{alone};
    }
    return tensors;
  }

 private:
  // A loop of x = f(x) must not keep every x, so a chain of calls is cut once its arguments take this much.
  static constexpr size_t kMostHeldBytes = size_t{256} << 20;
  static constexpr size_t kBytesPerCall = 16 << 10;  // bounds a chain of tiny tensors too

  // The primitive of one call's results. If there is an `obstacle`, it says why no gradient can pass.
  struct Call final : Primitive {
    std::string name() const override { return "a compiled function"; }
    Specs infer(const Specs& /*inputs*/) const override { return history->result_specs_; }

    Tensors definition(const Tensors& inputs) const override {
      if (!obstacle && versions != history->versions()) {
        fail("grad: a tensor that a compiled function read was assigned after the call; call it again");
      }
      if (!obstacle) return substitute(history->outputs_, history->inputs_, inputs);
      fail("grad: the gradient cannot pass through {}. Take it inside `compile`, or use stop_gradient on the result",
           obstacle);
    }

    std::shared_ptr<const CallHistory> history;
    uint64_t versions = 0;
    const char* obstacle = nullptr;
  };

  // Versions only grow, so their sum changes with any assignment.
  uint64_t versions() const {
    uint64_t sum = 0;
    for (const Tensor& tensor : *captured_) sum += Storage::of(tensor)->version;
    return sum;
  }

  Specs result_specs_;
  std::shared_ptr<const Tensors> captured_;
  uint64_t oldest_captured_ = UINT64_MAX;
  // The traced graph, on placeholders for the arguments and then for `captured_`. Empty if the function overwrites what
  // its results read, as a training step does.
  Tensors inputs_, outputs_;
};

}  // namespace fovea
