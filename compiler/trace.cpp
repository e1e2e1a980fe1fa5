#include "fovea/compiler/trace.h"

#include "fovea/ops/pointwise.h"

namespace fovea {
namespace {

// The value that a target has after the call.
Tensor final_value(const Tensor& target) {
  const Tensor &value = tracing->assigned.at(target.value()), &condition = tracing->condition;
  const Scope scope = Scope::resume(value.value().node->scope);
  if (!condition.defined()) return value;
  if (value.dtype() != DType::uint8) return where(condition, value, target);
  return cast(where(condition, widen(value), widen(target)), value.dtype());
}

// The tensors from before the trace that `outputs` read. The trace must not look inside them: they stand for the values
// that their operands had then.
Tensors older_operands(const Tensors& outputs, const Tracing& dependencies) {
  Tensors older;
  for (Node* node : ancestors(outputs, [&](const Node& node) { return dependencies.is_older(node); })) {
    if (!dependencies.is_older(*node)) continue;
    for (const Value& value : node->output_values()) {
      const auto captured = dependencies.captured.find(value);
      if (captured != dependencies.captured.end()) older.push_back(captured->second);
    }
  }
  return older;
}

}  // namespace

Trace trace(const Compiled::Function& function, const Specs& arguments) {
  Trace traced;
  traced.inputs = mapped(arguments, [](const TensorSpec& spec) { return make_leaf(spec); });
  Tensors results, outputs;
  {
    const auto stop = [](Tracing* /*active*/) { tracing = nullptr; };
    const std::unique_ptr<Tracing, decltype(stop)> active(tracing = &traced);
    results = function(Tensors(traced.inputs));
    outputs = chained(results, mapped(traced.targets, final_value));
  }
  evaluate(older_operands(outputs, traced));
  evaluate(traced.targets);
  traced.history =
      std::make_shared<CallHistory>(results, traced.inputs, older_operands(results, traced), traced.targets);

  // Placeholders themselves get no data, so that a tensor which escapes from the function cannot be read.
  const Tensors stored = mapped(specs_of(traced.inputs), stored_leaf);
  traced.input_buffers = mapped(stored, Storage::of);
  traced.outputs = substitute(outputs, traced.inputs, stored);

  // While these hold the tensors' old values, an assignment would have to copy them.
  traced.captured.clear();
  traced.assigned.clear();
  traced.condition = {};
  // These variables were the function's own: it has rebound them itself, or they are gone.
  std::erase_if(traced.rebound, [](const auto& flag) { return *flag || flag.use_count() == 1; });
  return traced;
}

}  // namespace fovea
