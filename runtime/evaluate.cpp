#include <algorithm>

#include "fovea/compiler/assign.h"
#include "fovea/compiler/loaded_program.h"
#include "fovea/runtime/runtime.h"

namespace fovea {
namespace {

constexpr size_t kMostCachedPrograms = 256;

// A program for every graph of one structure. It keeps none of the tensors that it ran on.
struct ReusableProgram {
  LoadedProgram loaded;
  std::vector<std::pair<size_t, size_t>> bindings;  // its buffer, and which of the graph's sources and results that is

  void run(const Buffers& operands) {
    Buffers& buffers = loaded.buffers();
    for (const auto& [buffer, operand] : bindings) buffers[buffer] = operands[operand];
    loaded.run();
    buffers[0] = nullptr;
    for (const auto& binding : bindings) buffers[binding.first] = nullptr;
  }
};

// Equal for graphs that differ only in their data. Empty if a primitive does not state its attributes.
std::string structure_of(const Graph& graph) {
  std::string key;
  key.reserve(256);
  const auto append_value = [&](const Value& value) {
    const auto is_older = [&](const Node* node) { return node->id < value.node->id; };
    append_bytes(key,
                 int32_t(std::partition_point(graph.nodes.begin(), graph.nodes.end(), is_older) - graph.nodes.begin()));
    append_bytes(key, value.output);
  };
  append_bytes(key, thread_count());
  append_bytes(key, graph.nodes.size());
  for (const Node* node : graph.nodes) {
    append_bytes(key, int32_t(node->evaluated() ? -node->outputs.size() : node->inputs.size()));
    if (node->evaluated()) {
      for (const TensorSpec& spec : node->outputs) {
        append_bytes(key, spec.dtype);
        append_bytes(key, spec.shape.rank());
        for (const int64_t size : spec.shape) append_bytes(key, size);
      }
    } else {
      if (!node->primitive || !append_signature(key, *node->primitive)) return {};
      for (const Value& input : node->inputs) append_value(input);
    }
  }
  for (const Tensor& output : graph.outputs) append_value(output.value());
  return key;
}

ReusableProgram load(Device device, const Graph& graph, const Buffers& operands) {
  const CompileOptions options{.optimize = !is_debugging_nans()};
  const Buffers results(operands.end() - std::ssize(graph.outputs), operands.end());
  ReusableProgram program{{device, run_passes(backend_for(device), graph, results, options).main}};
  std::unordered_map<const Buffer*, size_t> operand_index;
  for (size_t i = 0; i < operands.size(); ++i) operand_index[operands[i].get()] = i;
  const Buffers& buffers = program.loaded.buffers();
  for (size_t i = 0; i < buffers.size(); ++i) {
    const auto operand = operand_index.find(buffers[i].get());
    if (operand != operand_index.end()) program.bindings.emplace_back(i, operand->second);
  }
  return program;
}

// A small op takes far less time than compiling it, so the CPU's programs are kept. A GPU's kernels have their own
// cache.
void run(Device device, const Graph& graph, const Buffers& operands) {
  thread_local std::unordered_map<std::string, ReusableProgram> cache;
  std::string key = device.is_cpu() && !is_debugging_nans() ? structure_of(graph) : "";
  if (key.empty()) return load(device, graph, operands).run(operands);
  auto entry = cache.find(key);
  if (entry == cache.end()) {
    if (cache.size() == kMostCachedPrograms) cache.clear();
    entry = cache.emplace(std::move(key), load(device, graph, operands)).first;
  }
  entry->second.run(operands);
}

void evaluate_on(Device device, const std::vector<Node*>& nodes) {
  Tensors outputs;
  for (Node* node : nodes) {
    for (size_t i = 0; i < node->outputs.size(); ++i) outputs.emplace_back(node->output(i));
  }
  const Graph graph(std::move(outputs));
  Buffers operands;
  operands.reserve(graph.nodes.size() + graph.outputs.size());
  for (const Node* node : graph.nodes) operands.insert(operands.end(), node->buffers.begin(), node->buffers.end());
  for (const Tensor& output : graph.outputs) operands.push_back(allocate(device, output.spec().bytes()));
  run(device, graph, operands);

  auto result = operands.end() - std::ssize(graph.outputs);
  for (Node* node : nodes) {
    node->buffers.assign(result, result + std::ssize(node->outputs));
    result += std::ssize(node->outputs);
  }
}

}  // namespace

void evaluate(const Tensors& tensors) {
  if (is_tracing()) fail("a value was read inside `compile`, where none exists yet; return the tensor instead");
  std::vector<Node*> pending;
  for (const Tensor& tensor : tensors) {
    if (!tensor.value().node->evaluated()) pending.push_back(tensor.value().node.get());
  }
  std::ranges::sort(pending, {}, &Node::id);
  pending.erase(std::unique(pending.begin(), pending.end()), pending.end());
  while (!pending.empty()) {
    const Device device = pending[0]->outputs[0].device;
    const auto is_here = [&](const Node* node) { return node->outputs[0].device == device; };
    const auto others = std::stable_partition(pending.begin(), pending.end(), is_here);
    evaluate_on(device, {pending.begin(), others});
    pending.erase(pending.begin(), others);
  }
}

}  // namespace fovea
