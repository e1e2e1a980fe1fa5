#include "fovea/autograd/grad.h"

#include "fovea/ops/ops.h"
#include "fovea/tensor/tracing.h"

namespace fovea {
namespace {

// The same value under a new name, which a gradient can be taken for.
Tensor alias(const Tensor& x) { return reshape(x, x.shape()); }

// Operands: the value, then the tensors that the rule gives gradients for.
class GradientOverride final : public NamedPrimitive {
 public:
  explicit GradientOverride(std::function<Tensors(const Backward&)> rule)
      : NamedPrimitive(rule ? "with_gradient" : "stop_gradient"), rule_(std::move(rule)) {}

  Specs infer(const Specs& inputs) const override { return {inputs[0]}; }
  Tensors definition(const Tensors& inputs) const override { return {inputs[0]}; }

  Tensors gradient(const Backward& backward) const override {
    Backward outer = backward;
    outer.inputs.erase(outer.inputs.begin());
    outer.wanted.erase(outer.wanted.begin());
    const Tensors grads = rule_(outer);
    if (grads.size() != outer.inputs.size()) {
      fail("with_gradient: the rule gave {} gradients for {} inputs", grads.size(), outer.inputs.size());
    }
    return chained({Tensor()}, grads);
  }

 private:
  std::function<Tensors(const Backward&)> rule_;
};

Tensors apply_gradient_rule(const Primitive& primitive, const Backward& backward) {
  Tensors grads = primitive.gradient(backward);
  if (!grads.empty()) return grads;

  Tensors inputs, wanted;
  for (size_t i = 0; i < backward.inputs.size(); ++i) {
    inputs.push_back(alias(backward.inputs[i]));
    if (backward.wanted[i]) wanted.push_back(inputs.back());
  }
  const Tensors outputs = primitive.definition(inputs);
  if (outputs.empty()) fail("grad: {} has neither a gradient rule nor a definition", primitive.name());
  const Tensors found = grad(outputs, backward.output_grads, wanted);
  auto next = found.begin();
  for (const bool is_wanted : backward.wanted) grads.push_back(is_wanted ? *next++ : Tensor());
  return grads;
}

// Fails if the outputs depend only on a value that the input had before it was assigned. Zeros would be right for such
// an input, but are never what was meant.
void reject_stale_outputs(const Tensors& outputs, const Tensor& unreached_input) {
  const Value& input = unreached_input.value();
  const auto is_earlier_value = [&](const Node* node) {
    return std::ranges::any_of(input.node->earlier_values, [&](const auto& old) { return old.lock().get() == node; });
  };
  const auto is_earlier_call = [&](const Node* node) {
    return node->omitted && node->id < input.node->id &&
           std::ranges::count(*node->omitted->captured, input, &Tensor::value) > 0;
  };
  if (input.node->primitive) return;  // it was never assigned
  for (const Node* node : ancestors(outputs)) {
    if (is_earlier_value(node) || is_earlier_call(node)) {
      fail("grad: an input ({}) was assigned after the loss was built from it; build the loss again", input.spec());
    }
  }
}

// Makes the tensors that a compiled call read from outside its inputs, like its arguments.
void restore_omitted_inputs(Node& node) {
  if (!node.omitted || std::exchange(node.omitted->restored, true)) return;
  for (const Tensor& captured : *node.omitted->captured) node.inputs.push_back(captured.value());
}

// Whether `node` is a compiled call whose arguments are gone, and may have depended on one of `inputs`.
bool may_hide(const Node& node, const Tensors& inputs) {
  return node.omitted && std::ranges::any_of(inputs, [&](const Tensor& input) {
           return node.omitted->dropped_from <= input.value().node->id && input.value().node->id < node.id;
         });
}

// Carries gradients from the outputs back to the inputs, through the nodes that lie between them.
class Backpropagation {
 public:
  Backpropagation(const Tensors& outputs, const Tensors& inputs) {
    uint64_t oldest = UINT64_MAX;
    for (const Tensor& input : inputs) {
      if (!is_floating(input.dtype())) fail("grad: a tensor of {} has no gradient", input.dtype());
      varying_.insert(input.value());
      oldest = std::min(oldest, input.value().node->id);
    }
    const auto is_too_old = [&](const Node& node) {
      if (node.id > oldest) restore_omitted_inputs(const_cast<Node&>(node));
      return node.id <= oldest;
    };
    const auto varies = [&](const Value& input) { return varying_.contains(input); };
    for (Node* node : ancestors(outputs, is_too_old)) {
      // An override passes nothing on to its first operand.
      const auto first = node->inputs.begin() + (node->as<GradientOverride>() ? 1 : 0);
      if (std::none_of(first, node->inputs.end(), varies) && !may_hide(*node, inputs)) continue;
      path_.push_back(node);
      for (size_t i = 0; i < node->outputs.size(); ++i) {
        if (is_floating(node->outputs[i].dtype)) varying_.insert(node->output(i));
      }
    }
  }

  void accumulate(const Value& value, Tensor gradient) {
    if (gradient.dtype() != value.spec().dtype) gradient = cast(gradient, value.spec().dtype);
    const auto [entry, is_first] = grads_.try_emplace(value, gradient);
    if (!is_first) entry->second = entry->second + gradient;
  }

  void run() {
    for (auto node = path_.rbegin(); node != path_.rend(); ++node) propagate(**node);
  }

  bool reached(const Tensor& x) const { return grads_.contains(x.value()); }
  Tensor gradient_of(const Tensor& x) const { return reached(x) ? grads_.at(x.value()) : zeros_like(x); }

 private:
  void propagate(Node& node) {
    Backward backward{.inputs = node.input_tensors(), .outputs = node.output_tensors()};
    if (std::ranges::none_of(backward.outputs, [&](const Tensor& output) { return reached(output); })) return;
    if (tracing && tracing->is_older(node)) {
      fail("grad: inside `compile`, the gradient passes through {}, which was built outside and keeps its old value",
           node.primitive->name());
    }

    const Scope scope = Scope::resume(node.scope);
    for (const Tensor& output : backward.outputs) backward.output_grads.push_back(gradient_of(output));
    for (const Value& input : node.inputs) backward.wanted.push_back(varying_.contains(input));
    const Tensors grads = apply_gradient_rule(*node.primitive, backward);
    if (grads.size() != node.inputs.size()) {
      fail("grad: {} gave {} gradients for {} inputs", node.primitive->name(), grads.size(), node.inputs.size());
    }
    for (size_t i = 0; i < grads.size(); ++i) {
      if (!backward.wanted[i] || !grads[i].defined()) continue;
      if (grads[i].shape() != node.inputs[i].spec().shape) {
        fail("grad: {} gave a gradient of shape {} for an input of shape {}", node.primitive->name(), grads[i].shape(),
             node.inputs[i].spec().shape);
      }
      accumulate(node.inputs[i], grads[i]);
    }
  }

  std::unordered_set<Value> varying_;  // the inputs, and what depends on them
  std::vector<Node*> path_;
  std::unordered_map<Value, Tensor> grads_;
};

}  // namespace

Tensors grad(const Tensors& outputs, const Tensors& output_grads, const Tensors& inputs) {
  if (outputs.size() != output_grads.size()) {
    fail("grad: {} outputs came with {} gradients", outputs.size(), output_grads.size());
  }
  Backpropagation backpropagation(outputs, inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].shape() != output_grads[i].shape()) {
      fail("grad: output {} came with a gradient of shape {}", outputs[i].shape(), output_grads[i].shape());
    }
    backpropagation.accumulate(outputs[i].value(), output_grads[i]);
  }
  backpropagation.run();
  return mapped(inputs, [&](const Tensor& input) {
    if (!backpropagation.reached(input)) reject_stale_outputs(outputs, input);
    return alias(backpropagation.gradient_of(input));
  });
}

Tensors grad(const Tensor& loss, const Tensors& inputs) {
  if (loss.count() != 1) fail("grad: the loss must be a single number, but has shape {}", loss.shape());
  return grad({loss}, {full(loss.spec(), 1)}, inputs);
}

Tensor stop_gradient(const Tensor& x) { return apply<GradientOverride>({x}, nullptr); }

Tensor with_gradient(const Tensor& output, const Tensors& inputs, std::function<Tensors(const Backward&)> rule) {
  return apply<GradientOverride>(chained({output}, inputs), std::move(rule));
}

}  // namespace fovea
