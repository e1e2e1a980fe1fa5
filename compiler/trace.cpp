#include "fovea/compiler/trace.h"

#include "fovea/compiler/assign.h"
#include "fovea/ops/pointwise.h"
#include "fovea/ops/view.h"

namespace fovea {
namespace {

struct Recording;
thread_local Recording* recording = nullptr;

struct Recording {
  explicit Recording(Trace& filled) : trace(filled) {
    recording = this;
    tracing = &trace.dependencies;
  }
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording() {
    recording = nullptr;
    tracing = nullptr;
  }

  // The value that a target has after the call.
  Tensor gated(const Tensor& target, const Tensor& value) const {
    const Scope scope = Scope::resume(value.value().node->scope);
    if (!condition.defined()) return value;
    if (is_floating(value.dtype())) return where(condition, value, target);
    return cast(where(condition, cast(value, DType::float64), cast(target, DType::float64)), value.dtype());
  }

  Trace& trace;
  std::unordered_set<Value> targets;
  Tensors assigned;
  Tensor condition;
};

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

bool is_tracing() { return recording != nullptr; }

void record_assignment(const Tensor& target, const Tensor& value) {
  if (!tracing->is_older(*target.value().node)) {
    fail("assign: inside `compile`, the target must be a tensor from outside, not an argument or one made there");
  }
  if (!recording->targets.insert(target.value()).second) {
    fail("assign: a tensor ({}) was assigned twice in one compiled call", target.spec());
  }
  recording->trace.targets.push_back(target);
  recording->assigned.push_back(value);
}

void assign_in_turn(const Tensors& targets, const std::function<Tensors(const Tensors&)>& next) {
  Tensors latest = targets;
  for (Tensor& value : latest) {
    if (!recording || recording->targets.erase(value.value()) == 0) continue;
    Tensors &waiting = recording->trace.targets, &assigned = recording->assigned;
    size_t i = 0;
    while (waiting[i].value() != value.value()) ++i;
    value = assigned[i];
    for (Tensors* list : {&waiting, &assigned}) list->erase(list->begin() + i);
  }
  assign(targets, next(latest));
}

void commit_only_if(const Tensor& condition) {
  if (!recording) fail("commit_only_if: outside `compile`, assignments take effect at once and cannot be held back");
  if (condition.count() != 1) fail("commit_only_if: the condition has shape {}, not one element", condition.shape());
  const Tensor flag = reshape(condition, {});
  recording->condition = recording->condition.defined() ? where(recording->condition, flag, 0) : flag;
}

Trace trace(const Compiled::Function& function, const Specs& arguments) {
  Trace traced;
  Tracing& dependencies = traced.dependencies;
  for (const TensorSpec& spec : arguments) dependencies.inputs.push_back(make_leaf(spec));
  Tensors results, outputs;
  {
    const Recording active(traced);
    outputs = results = function(Tensors(dependencies.inputs));
    for (size_t i = 0; i < traced.targets.size(); ++i) {
      outputs.push_back(active.gated(traced.targets[i], active.assigned[i]));
    }
  }
  evaluate(older_operands(outputs, dependencies));
  evaluate(traced.targets);
  traced.history = std::make_shared<CallHistory>(results, dependencies.inputs, older_operands(results, dependencies),
                                                 traced.targets);

  // Placeholders themselves get no data, so that a tensor which escapes from the function cannot be read.
  traced.input_specs = specs_of(dependencies.inputs);
  traced.inputs = allocate_all(traced.input_specs);
  Tensors stored;
  for (size_t i = 0; i < traced.inputs.size(); ++i)
    stored.push_back(make_leaf(traced.input_specs[i], traced.inputs[i]));
  traced.outputs = substitute(outputs, dependencies.inputs, stored);

  dependencies.captured.clear();
  // These variables were the function's own: it has rebound them itself, or they are gone.
  std::erase_if(dependencies.rebound, [](const auto& flag) { return *flag || flag.use_count() == 1; });
  return traced;
}

}  // namespace fovea
