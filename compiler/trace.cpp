#include "fovea/compiler/trace.h"

#include "fovea/compiler/assign.h"
#include "fovea/ops/pointwise.h"
#include "fovea/ops/view.h"

namespace fovea {
namespace {

struct Recording;
thread_local Recording* recording = nullptr;

struct Recording {
  Recording() {
    recording = this;
    first_traced_id = first_id;
  }
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording() {
    recording = nullptr;
    first_traced_id = 0;
  }

  uint64_t first_id = Node::next_id();
  Trace trace;
  std::unordered_set<Value> targets;
  Tensor condition;
};

// The trace must not look inside older expressions: they stand for the values that their operands had then.
void evaluate_older_operands(const Tensors& outputs, uint64_t first_id) {
  Tensors older;
  const auto is_older = [&](const Node& node) { return node.id < first_id; };
  for (Node* node : ancestors(outputs, is_older)) {
    if (is_older(*node)) older.emplace_back(node->output());
  }
  evaluate(older);
}

}  // namespace

bool is_tracing() { return recording != nullptr; }

void record_assignment(const Tensor& target, const Tensor& value) {
  if (target.value().node->id > recording->first_id) {
    fail("assign: inside `compile`, the target must be a tensor from outside, not an argument or one made there");
  }
  if (!recording->targets.insert(target.value()).second) {
    fail("assign: a tensor ({}) was assigned twice in one compiled call", target.spec());
  }
  recording->trace.targets.push_back(target);
  recording->trace.assigned.push_back(value);
}

void commit_only_if(const Tensor& condition) {
  if (!recording) fail("commit_only_if: outside `compile`, assignments take effect at once and cannot be held back");
  if (condition.count() != 1) fail("commit_only_if: the condition has shape {}, not one element", condition.shape());
  const Tensor flag = reshape(condition, {});
  recording->condition = recording->condition.defined() ? where(recording->condition, flag, 0) : flag;
}

Trace trace(const Compiled::Function& function, const Specs& specs, const Buffers& inputs) {
  std::optional<Recording> active(std::in_place);
  Tensors placeholders;
  for (const TensorSpec& spec : specs) placeholders.push_back(make_leaf(spec));
  const Tensors results = function(placeholders);
  Trace traced = std::move(active->trace);

  Tensors outputs = results;
  for (size_t i = 0; i < traced.targets.size(); ++i) {
    const Tensor &target = traced.targets[i], &value = traced.assigned[i];
    const Scope scope = Scope::resume(value.value().node->scope);
    if (!active->condition.defined()) {
      outputs.push_back(value);
    } else if (is_floating(value.dtype())) {
      outputs.push_back(where(active->condition, value, target));
    } else {
      const auto exact = [](const Tensor& x) { return cast(x, DType::float64); };
      outputs.push_back(cast(where(active->condition, exact(value), exact(target)), value.dtype()));
    }
  }
  const uint64_t first_id = active->first_id;
  active.reset();
  evaluate_older_operands(outputs, first_id);
  evaluate(traced.targets);

  // Placeholders themselves get no data, so that a tensor which escapes from the function cannot be read.
  outputs = Rewriter()
                .run(Graph(outputs),
                     [&](const Node& node, const Tensors& /*inputs*/) -> Tensors {
                       for (size_t i = 0; !node.primitive && i < placeholders.size(); ++i) {
                         if (placeholders[i].value().node.get() == &node) return {make_leaf(specs[i], inputs[i])};
                       }
                       return {};
                     })
                .outputs;
  const auto first_assigned = outputs.begin() + std::ssize(results);
  return {{outputs.begin(), first_assigned}, traced.targets, {first_assigned, outputs.end()}};
}

}  // namespace fovea
