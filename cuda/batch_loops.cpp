// A training step has several small loops for every parameter: its cast, its share of the gradient's norm, its update.
// They have the same code and do not depend on one another, so one launch can run many. Two kinds can be brought
// together without holding up other work or much memory: loops that read only stored tensors, and loops that nothing
// but other such loops wait for.

#include <algorithm>
#include <map>
#include <numeric>
#include <unordered_set>

#include "fovea/cuda/passes.h"

namespace fovea::cuda {
namespace {

// A batch starts when all its loops can, so it should not be long. Its operands are a kernel's parameters.
constexpr size_t kMostBatchBytes = size_t{64} << 20;
constexpr size_t kMostBatchOperands = 500;
// Putting a loop off keeps its inputs alive.
constexpr size_t kMostDelayedBytes = size_t{2} << 20;

using Batch = std::vector<Node*>;

// Equal for loops that may share a batch.
std::string code_of(const Node& node) {
  Fused code = *node.as<Fused>();
  code.space[0] = code.space.rank() == 1 ? std::gcd(code.space[0], FusedBatch::kCommonFactor) : 1;
  for (Fused::Output& output : code.outputs) output.spec.shape = {};
  std::string key = *code.attributes();
  for (const Value& input : node.inputs) append_bytes(key, input.spec().dtype);
  return key;
}

// Loops that do not depend on one another, in batches, in the order of each batch's first loop.
std::vector<Batch> gather(const std::vector<Node*>& loops) {
  struct Open {
    size_t batch, bytes;
  };
  std::vector<Batch> batches;
  std::map<std::string, Open> open;
  for (Node* loop : loops) {
    const size_t bytes = total_bytes(loop->input_specs()), operands = loop->inputs.size() + loop->outputs.size();
    auto [entry, is_new] = open.try_emplace(code_of(*loop));
    Open& last = entry->second;
    if (is_new || last.bytes + bytes > kMostBatchBytes ||
        (batches[last.batch].size() + 1) * operands > kMostBatchOperands) {
      last = {batches.size(), 0};
      batches.emplace_back();
    }
    batches[last.batch].push_back(loop);
    last.bytes += bytes;
  }
  return batches;
}

bool can_be_batched(const Node& node) {
  const auto* loop = node.as<Fused>();
  return loop != nullptr && loop->space.count() > 0 && loop->space.count() <= FusedBatch::kMostElements;
}

// The loops that can wait until the end, by how many others of them must run first.
std::vector<std::vector<Node*>> late_loops(const std::vector<Node*>& steps) {
  std::unordered_set<const Node*> late, awaited;
  bool at_end = true;
  for (size_t step = steps.size(); step-- > 0;) {
    const Node& node = *steps[step];
    at_end = at_end && node.as<Fused>() != nullptr;
    if (can_be_batched(node) && !awaited.contains(&node) &&
        (at_end || total_bytes(node.input_specs()) <= kMostDelayedBytes)) {
      late.insert(&node);
    } else {
      for (const Value& input : node.inputs) awaited.insert(behind_reshapes(input).node.get());
    }
  }
  std::vector<std::vector<Node*>> levels;
  std::unordered_map<const Node*, size_t> readers_level;
  for (Node* node : steps) {
    if (!late.contains(node)) continue;
    size_t level = 0;
    for (const Value& input : node->inputs) level = std::max(level, readers_level[behind_reshapes(input).node.get()]);
    readers_level[node] = level + 1;
    levels.resize(std::max(levels.size(), level + 1));
    levels[level].push_back(node);
  }
  return levels;
}

bool can_run_early(const Node& node) {
  const auto is_stored = [](const Value& input) { return behind_reshapes(input).node->evaluated(); };
  return can_be_batched(node) && std::ranges::all_of(node.inputs, is_stored) &&
         total_bytes(node.outputs) <= total_bytes(node.input_specs());
}

}  // namespace

std::optional<std::string> FusedBatch::attributes() const {
  std::string text;
  for (const Fused& loop : loops) text += *loop.attributes() + '\n';
  return text;
}

Specs FusedBatch::infer(const Specs& /*inputs*/) const {
  Specs specs;
  for (const Fused& loop : loops) append(specs, loop.infer({}));
  return specs;
}

std::string FusedBatch::summary() const {
  return fmt::format("{} and {} more like it", loops[0].summary(), loops.size() - 1);
}

bool FusedBatch::runs_in_place(int input, const TensorSpec& input_spec, int output) const {
  const int outputs_each = static_cast<int>(loops[0].outputs.size()), loop = output / outputs_each;
  return input / inputs_each == loop &&
         loops[loop].runs_in_place(input % inputs_each, input_spec, output % outputs_each);
}

Graph batch_loops(const Graph& graph) {
  std::vector<Node*> steps = graph.steps();
  const std::vector<std::vector<Node*>> levels = late_loops(steps);
  std::unordered_set<const Node*> late;
  for (const auto& level : levels) late.insert(level.begin(), level.end());
  std::erase_if(steps, [&](const Node* node) { return late.contains(node); });

  std::vector<Node*> early;
  std::ranges::copy_if(steps, std::back_inserter(early), [](const Node* node) { return can_run_early(*node); });
  std::unordered_map<const Node*, Batch> led_by;
  for (Batch& batch : gather(early)) led_by[batch[0]] = batch;

  StepRebuilder rebuilder;
  const auto add = [&](const Batch& batch) {
    std::vector<Value> inputs, outputs;
    auto together = std::make_shared<FusedBatch>();
    together->inputs_each = static_cast<int>(batch[0]->inputs.size());
    for (Node* node : batch) {
      inputs.insert(inputs.end(), node->inputs.begin(), node->inputs.end());
      append(outputs, node->output_values());
      if (batch.size() > 1) together->loops.push_back(*node->as<Fused>());
    }
    rebuilder.add(batch.size() > 1 ? together : batch[0]->primitive, inputs, outputs, batch[0]->scope);
  };
  for (Node* node : steps) {
    if (!can_run_early(*node)) add({node});
    if (led_by.contains(node)) add(led_by[node]);
  }
  for (const auto& level : levels) {
    for (const Batch& batch : gather(level)) add(batch);
  }
  return rebuilder.finish(graph);
}

}  // namespace fovea::cuda
