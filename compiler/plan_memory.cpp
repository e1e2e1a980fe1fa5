#include <deque>
#include <unordered_set>

#include "fovea/compiler/fused.h"
#include "fovea/compiler/passes.h"

namespace fovea {
namespace {

// A stretch of memory: one of the bound buffers, or part of the arena from its first step to its last.
struct Block {
  Place place;
  size_t bytes = 0;
  int first_step = 0, last_step = -1;
};

// Largest first, each into the lowest gap that is free for all of its life. Returns the arena's size.
size_t pack(std::vector<Block*> blocks) {
  std::stable_sort(blocks.begin(), blocks.end(), [](const Block* a, const Block* b) { return a->bytes > b->bytes; });
  std::vector<Block> placed;  // by offset
  size_t arena_bytes = 0;
  for (Block* block : blocks) {
    block->bytes = ceil_div(block->bytes, Buffer::kAlignment) * Buffer::kAlignment;
    size_t& offset = block->place.offset;
    for (const Block& other : placed) {
      if (other.last_step < block->first_step || other.first_step > block->last_step) continue;
      if (other.place.offset >= offset + block->bytes) break;
      offset = std::max(offset, other.place.offset + other.bytes);
    }
    const auto is_below = [&](const Block& other) { return other.place.offset <= offset; };
    placed.insert(std::partition_point(placed.begin(), placed.end(), is_below), *block);
    arena_bytes = std::max(arena_bytes, offset + block->bytes);
  }
  return arena_bytes;
}

class MemoryLayout {
 public:
  MemoryLayout(const Graph& graph, const Buffers& destinations, size_t reuse_delay_bytes)
      : destinations_(destinations), reuse_delay_(reuse_delay_bytes), steps_(graph.steps()) {
    // A stored value is copied by a step like any other, since its own buffer may be another output's destination.
    for (const Tensor& output : graph.outputs) {
      results_.push_back(behind_reshapes(output.value()));
      if (!results_.back().node->evaluated()) continue;
      results_.back() = apply<Copy>({output}).value();
      steps_.push_back(results_.back().node.get());
    }
    for (size_t i = 0; i < results_.size(); ++i) result_index_.try_emplace(results_[i], i);
  }

  BoundProgram run() {
    find_last_reads();
    for (size_t step = 0; step < steps_.size(); ++step) {
      for (size_t output = 0; output < steps_[step]->outputs.size(); ++output) choose_block(step, output);
    }
    std::vector<Block*> in_arena;
    for (Block& block : blocks_) {
      if (block.place.buffer == 0) in_arena.push_back(&block);
    }
    if (reuse_delay_ > 0) delay_reuse(in_arena);
    result_.program.arena_bytes = pack(std::move(in_arena));
    list_steps();
    return std::move(result_);
  }

 private:
  Block& bound(const std::shared_ptr<Buffer>& buffer) {
    Block*& block = bound_[buffer.get()];
    if (!block) {
      block = &blocks_.emplace_back(Block{.place = {static_cast<int>(result_.buffers.size())}});
      result_.buffers.push_back(buffer);
    }
    return *block;
  }

  Block& block_of(const Value& value) {
    const Value& owner = behind_reshapes(value);
    return owner.node->evaluated() ? bound(owner.node->buffers[owner.output]) : *block_of_.at(owner);
  }

  // Notes the last step that reads each value, after which its memory is free. Results are read after all steps.
  void find_last_reads() {
    for (size_t step = 0; step < steps_.size(); ++step) {
      for (const Value& input : steps_[step]->inputs) {
        const Value& owner = behind_reshapes(input);
        if (const auto read = last_read_.find(owner); read != last_read_.end() && read->second != step)
          shared_.insert(owner);
        (owner.node->evaluated() ? block_of(owner).last_step : last_read_[owner]) = static_cast<int>(step);
      }
    }
    for (const Value& result : results_) last_read_[result] = static_cast<int>(steps_.size());
  }

  bool can_overwrite(const Block& block, int step, int output) {
    if (block.last_step != step) return block.last_step < step;
    const Node& node = *steps_[step];
    const auto* loops = node.as<LoopStep>();
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      if (&block_of(node.inputs[input]) != &block) continue;
      if (!loops || !loops->runs_in_place(input, node.inputs[input].spec(), output)) return false;
    }
    return true;
  }

  // The output's destination if its old contents are done with; else an input's block, which is warm in the cache.
  Block* reusable_block(int step, int output) {
    if (const auto result = result_index_.find(steps_[step]->output(output)); result != result_index_.end()) {
      Block& destination = bound(destinations_[result->second]);
      if (can_overwrite(destination, step, output)) return &destination;
    }
    for (const Value& input : steps_[step]->inputs) {
      if (reuse_delay_ > 0 && shared_.contains(behind_reshapes(input)))
        continue;  // its other readers may be on other branches
      Block& block = block_of(input);
      if (block.place.buffer == 0 && can_overwrite(block, step, output)) return &block;
    }
    return nullptr;
  }

  void choose_block(int step, int output) {
    const Value value = steps_[step]->output(output);
    const auto read = last_read_.find(value);
    Block* block = read == last_read_.end() ? nullptr : reusable_block(step, output);
    if (!block) block = &blocks_.emplace_back(Block{.bytes = value.spec().bytes(), .first_step = step});
    block->last_step = read == last_read_.end() ? step : read->second;
    block_of_[value] = block;
  }

  // Prolongs each block's life until later steps have moved `reuse_delay_` bytes.
  void delay_reuse(const std::vector<Block*>& blocks) const {
    std::vector<size_t> moved;  // by the end of each step
    for (const Node* node : steps_) {
      moved.push_back((moved.empty() ? 0 : moved.back()) + total_bytes(node->input_specs()) +
                      total_bytes(node->outputs));
    }
    for (Block* block : blocks) {
      if (block->last_step >= moved.size()) continue;
      block->last_step =
          std::upper_bound(moved.begin(), moved.end(), moved[block->last_step] + reuse_delay_) - moved.begin() - 1;
    }
  }

  void add(Step step) {
    const auto has_elements = [](const TensorSpec& spec) { return spec.bytes() > 0; };
    if (std::ranges::any_of(step.output_specs, has_elements)) result_.program.steps.push_back(std::move(step));
  }

  void list_steps() {
    for (Node* node : steps_) {
      Step step{node->primitive, node->input_specs(), node->outputs, {}, {}, node->scope};
      for (const Value& input : node->inputs) step.inputs.push_back(block_of(input).place);
      for (size_t i = 0; i < node->outputs.size(); ++i) step.outputs.push_back(block_of(node->output(i)).place);
      add(std::move(step));
    }
    for (size_t i = 0; i < results_.size(); ++i) {
      const Place from = block_of(results_[i]).place, to = bound(destinations_[i]).place;
      const TensorSpec& spec = results_[i].spec();
      if (from != to) add({std::make_shared<Copy>(), {spec}, {spec}, {from}, {to}, results_[i].node->scope});
    }
  }

  const Buffers& destinations_;
  size_t reuse_delay_;
  std::vector<Node*> steps_;
  std::vector<Value> results_;
  std::unordered_map<Value, size_t> result_index_;
  std::unordered_map<Value, int> last_read_;
  std::unordered_set<Value> shared_;  // read by several steps
  std::deque<Block> blocks_;
  std::unordered_map<Value, Block*> block_of_;
  std::unordered_map<const Buffer*, Block*> bound_;
  BoundProgram result_{.buffers = {nullptr}};
};

}  // namespace

BoundProgram plan_memory(const Graph& graph, const Buffers& destinations, size_t reuse_delay_bytes) {
  return MemoryLayout(graph, destinations, reuse_delay_bytes).run();
}

}  // namespace fovea
