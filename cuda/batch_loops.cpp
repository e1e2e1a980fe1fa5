// A training step has several small loops for every parameter: its cast, its share of the gradient's norm, its update.
// They have the same code and do not depend on one another, so one launch can run many. Two kinds can be brought
// together without holding up other work or much memory: loops that read only stored tensors, and loops that nothing
// but other such loops wait for. Random draws and small weight gradients repeat too, and are batched in the same way.

#include <numeric>
#include <unordered_set>

#include "fovea/cuda/families.h"

namespace fovea::cuda {
namespace {

// A batch starts when all its steps can, so it should not be long.
constexpr size_t kMostBatchBytes = size_t{64} << 20, kMostBatchOperands = 500;
// Updates all wait for the same sums anyway. Their operands are a kernel's parameters, which must fit in 32 KiB.
constexpr size_t kMostUpdateOperands = 4000;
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

// Steps with equal keys in batches, in the order of each batch's first step. One whose key is empty stays alone.
std::vector<Batch> gather(const std::vector<Node*>& steps, const auto& key_of, bool are_updates = false) {
  struct Open {
    size_t batch, bytes;
  };
  std::vector<Batch> batches;
  std::map<std::string, Open> open;
  for (Node* step : steps) {
    const size_t bytes = total_bytes(step->input_specs()), operands = step->inputs.size() + step->outputs.size();
    auto [entry, is_new] = open.try_emplace(key_of(*step));
    Open& last = entry->second;
    const size_t joined_operands = is_new ? 0 : (batches[last.batch].size() + 1) * operands;
    const bool is_full = are_updates ? joined_operands > kMostUpdateOperands
                                     : joined_operands > kMostBatchOperands || last.bytes + bytes > kMostBatchBytes;
    if (is_new || is_full || entry->first.empty()) {
      last = {batches.size(), 0};
      batches.emplace_back();
    }
    batches[last.batch].push_back(step);
    last.bytes += bytes;
  }
  return batches;
}

PrimitivePtr join(const Batch& batch) {
  const Node& first = *batch[0];
  if (batch.size() == 1) return first.primitive;
  if (first.as<Fused>()) {
    auto loops = std::make_shared<FusedBatch>();
    loops->loops = mapped(batch, [](const Node* node) { return *node->as<Fused>(); });
    loops->inputs_each = static_cast<int>(first.inputs.size());
    return loops;
  }
  const std::string settings = fmt::format("{} and {} more like it", *first.primitive->attributes(), batch.size() - 1);
  auto joined = std::make_shared<Lowered>(first.primitive->name(), settings, Specs(batch.size(), first.outputs[0]),
                                          batch.size() * first.primitive->multiply_adds(first.input_specs()));
  if (first.as<RandomUniform>()) {
    const auto draws = mapped(batch, [](const Node* node) { return node->as<RandomUniform>()->draw; });
    joined->plan = [draws, random = first.primitive](Planner& planner, const Step& step) {
      Work work = find_plan(*random, step.input_specs)(planner, step);
      work.table = bytes_of(draws);
      return work;
    };
    joined->sockets.outputs = static_cast<int>(batch.size());
  } else {
    joined->plan = first.as<Lowered>()->plan_batch;
  }
  return joined;
}

Graph rebuild(const Graph& graph, const std::vector<Batch>& batches) {
  StepRebuilder rebuilder;
  for (const Batch& batch : batches) {
    std::vector<Value> inputs, outputs;
    for (Node* node : batch) {
      append(inputs, node->inputs);
      append(outputs, node->output_values());
    }
    rebuilder.add(join(batch), inputs, outputs, batch[0]->scope);
  }
  return rebuilder.finish(graph);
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

// Equal for steps that can all run where the first of them does, and empty for others.
std::string early_key(const Node& node) {
  if (const auto* random = node.as<RandomUniform>(); random && random->shape.count() <= kBlockThreads) {
    return fmt::format("{} {} {}", random->shape, fmt::ptr(node.inputs[0].node.get()), node.inputs[0].output);
  }
  const auto is_stored = [](const Value& input) { return behind_reshapes(input).node->evaluated(); };
  const bool can_run_early = can_be_batched(node) && std::ranges::all_of(node.inputs, is_stored) &&
                             total_bytes(node.outputs) <= total_bytes(node.input_specs());
  return can_run_early ? code_of(node) : "";
}

}  // namespace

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

  std::vector<Batch> batches = gather(steps, early_key);
  for (const auto& level : levels) {
    const bool reduces = std::ranges::any_of(level, [](const Node* node) { return node->as<Fused>()->reduces(); });
    append(batches, gather(level, code_of, !reduces));
  }
  return rebuild(graph, batches);
}

// A batch runs in the place of its last gradient, and ends before any of them is read. So it delays no sum over ranks.
Graph batch_weight_grads(const Graph& graph) {
  std::vector<Node*> steps = graph.steps();
  std::unordered_map<const Node*, std::string> keys;
  std::map<std::string, int> reads;  // so far, of the gradients of each shape
  for (const Node* node : steps) {
    for (const Value& input : node->inputs) {
      if (const Node* producer = behind_reshapes(input).node.get(); keys.contains(producer))
        ++reads[describe(*producer->primitive)];
    }
    if (const auto* lowered = node->as<Lowered>(); lowered && lowered->plan_batch)
      keys[node] = fmt::format("{} {}", describe(*lowered), reads[describe(*lowered)]);
  }
  std::ranges::reverse(steps);
  std::vector<Batch> batches = gather(steps, [&](const Node& node) { return keys[&node]; });
  std::ranges::reverse(batches);
  return rebuild(graph, batches);
}

}  // namespace fovea::cuda
