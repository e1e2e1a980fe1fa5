// Fusion in three stages:
// 1. Roots are the fusible nodes that must reach memory. The others are computed wherever they are read.
// 2. Roots that have data in common join one loop, if that loop can run where all of them are ready.
// 3. A node that several loops need is recomputed by each if that is cheap; if not, the first one stores it.

#include <deque>
#include <set>
#include <unordered_set>

#include "fovea/compiler/loop_builder.h"
#include "fovea/compiler/passes.h"

namespace fovea {
namespace {

// Bounds a loop's registers and a generated kernel's parameters.
constexpr size_t kMostNodesInLoop = 160;
// Recomputing from two arrays moves no more bytes than storing one and loading it again.
constexpr size_t kMostRecomputedLoads = 2;
constexpr int kMostRecomputedCost = 8;

// A step of the fused graph: a loop, or one node of another kind.
struct Group {
  size_t position;
  std::vector<Node*> stored;
  const Reduce* reduce = nullptr;
  DType compute_type = DType::float32;
  size_t size = 0;
  bool has_readers = false;
  bool can_be_attached = false;  // to the kernel before it, which a reduction would prevent
};

// What computing one node takes, back to memory. A dense load reads element i of its value for element i of the loop.
struct Expression {
  std::vector<const Node*> nodes;
  std::vector<Value> dense_loads, other_loads;
  int cost = 0;
  DType compute_type = DType::float32;

  std::vector<Value> loads() const { return chained(dense_loads, other_loads); }
};

class Fusion {
 public:
  Fusion(const Graph& graph, const Backend& backend, bool merge_ops)
      : graph_(graph), backend_(backend), merge_ops_(merge_ops) {}

  Graph run() {
    find_roots();
    for (size_t position = 0; position < graph_.nodes.size(); ++position) place(*graph_.nodes[position], position);
    store_shared_nodes();
    drop_private_roots();
    return rebuild();
  }

 private:
  bool in_memory(const Node& node) const { return !is_fusible(node) || roots_.contains(&node); }

  void find_roots() {
    for (const Tensor& output : graph_.outputs) roots_.insert(output.value().node.get());
    for (const Node* node : graph_.nodes) {
      if (node->evaluated()) continue;
      const auto* pointwise = node->as<Pointwise>();
      if (node->as<Reduce>() || (pointwise && !merge_ops_)) roots_.insert(node);
      for (const Value& input : node->inputs) {
        // An operand of `equal` must have the same bits everywhere, and a broadcast one would be computed many times.
        const bool computed_here =
            node->as<Reduce>() ||
            (pointwise &&
             (!source<Pointwise>(input) || (!pointwise->is("equal") && input.spec().shape == node->outputs[0].shape)));
        if (!computed_here) roots_.insert(input.node.get());
      }
    }
    std::unordered_map<const Node*, size_t> tree_size;
    for (const Node* node : graph_.nodes) {
      if (!is_fusible(*node)) continue;
      size_t& size = tree_size[node] = 1;
      for (const Value& input : node->inputs) size += in_memory(*input.node) ? 1 : tree_size[input.node.get()];
      if (size > kMostNodesInLoop / 2) roots_.insert(node);
    }
  }

  Expression expression_of(const Node& top) const {
    Expression expression{.nodes = {&top}};
    const auto note_type = [&](DType dtype) {
      if (dtype == DType::float64 || dtype == DType::int32) expression.compute_type = DType::float64;
    };
    for (size_t next = 0; next < expression.nodes.size();) {
      const Node& node = *expression.nodes[next++];
      const bool is_view = node.as<StridedView>() != nullptr;
      if (const auto* pointwise = node.as<Pointwise>()) expression.cost += pointwise->function->cost;
      note_type(node.outputs[0].dtype);
      for (const Value& input : node.inputs) {
        note_type(input.spec().dtype);
        if (is_view || (in_memory(*input.node) && !source<Constant>(input))) {
          const bool is_dense = !is_view && input.spec().shape == loop_space(top);
          index_or_append(is_dense ? expression.dense_loads : expression.other_loads, input);
        } else if (!source<Constant>(input)) {
          index_or_append(expression.nodes, input.node.get());
        }
      }
    }
    return expression;
  }

  Group* producer(const Value& value) const {
    const auto entry = group_of_.find(behind_reshapes(value).node.get());
    return entry == group_of_.end() ? nullptr : entry->second;
  }

  // Whether the last thing that the expression waits for is a kernel that could go on to compute it.
  bool follows_socket(const Expression& expression) const {
    const Group* last = nullptr;
    bool follows = false;
    for (const Value& load : expression.loads()) {
      const Group* from = producer(load);
      if (!from || (last && from->position <= last->position)) continue;
      const Value& owner = behind_reshapes(load);
      last = from;
      follows = std::ranges::count(expression.dense_loads, load) > 0 &&
                owner.output < backend_.loop_sockets(*owner.node->primitive).outputs;
    }
    return follows;
  }

  // Moves `group` down to `position` if the root cannot come up to it.
  bool try_to_join(Group& group, const Node& root, const Expression& expression, size_t position) const {
    const auto* reduce = root.as<Reduce>();
    if (!is_fusible(*group.stored[0]) || loop_space(*group.stored[0]) != loop_space(root) ||
        group.compute_type != expression.compute_type || group.size + expression.nodes.size() > kMostNodesInLoop ||
        (reduce && group.reduce && reduce->axes != group.reduce->axes)) {
      return false;
    }
    if (reduce ? group.can_be_attached : group.reduce && follows_socket(expression)) return false;
    bool ready_in_time = true;
    for (const auto* loads : {&expression.dense_loads, &expression.other_loads}) {
      for (const Value& load : *loads) {
        const Group* from = producer(load);
        // Of what the loop itself makes, only the present element is known, and no reduction's result.
        const bool is_in_step = loads == &expression.dense_loads && is_fusible(*load.node) && !source<Reduce>(load);
        if (from == &group && !is_in_step) return false;
        if (from && from->position > group.position) ready_in_time = false;
      }
    }
    if (!ready_in_time && group.has_readers) return false;
    if (!ready_in_time) group.position = position;
    return true;
  }

  void place(Node& node, size_t position) {
    if (node.evaluated() || node.as<Reshape>() || !in_memory(node)) return;
    const Expression expression = is_fusible(node) ? expression_of(node) : Expression{.other_loads = node.inputs};
    std::vector<const Node*> data = expression.nodes;
    for (const Value& load : expression.dense_loads) data.push_back(load.node.get());

    Group* group = nullptr;
    for (const Node* shared : data) {
      const auto entry = last_toucher_.find(shared);
      if (merge_ops_ && entry != last_toucher_.end() && try_to_join(*entry->second, node, expression, position)) {
        group = entry->second;
        break;
      }
    }
    if (!group) {
      group = &groups_.emplace_back(Group{.position = position, .compute_type = expression.compute_type});
      group->can_be_attached = !node.as<Reduce>() && follows_socket(expression);
    }
    group->stored.push_back(&node);
    group->size += expression.nodes.size();
    if (node.as<Reduce>()) group->reduce = node.as<Reduce>();
    group_of_[&node] = group;
    for (const Node* shared : data) last_toucher_[shared] = group;
    for (const Value& load : expression.loads()) {
      if (Group* from = producer(load); from && from != group) from->has_readers = true;
    }
  }

  bool is_worth_storing(const Node& node) const {
    const auto* pointwise = node.as<Pointwise>();
    // Of a widening cast, the narrow side is stored if either is.
    if (!pointwise || (pointwise->is("cast") && node.outputs[0].bytes() > node.inputs[0].spec().bytes())) return false;
    const Expression expression = expression_of(node);
    const auto is_large = [&](const Value& load) { return load.spec().shape.count() >= node.outputs[0].shape.count(); };
    const size_t loads = expression.dense_loads.size() + std::ranges::count_if(expression.other_loads, is_large);
    // In a loop that is attached to a kernel, storing the node takes the place of storing the kernel's output.
    const bool replaces_store = loads > 1 && follows_socket(expression);
    return replaces_store || loads > kMostRecomputedLoads || expression.cost > kMostRecomputedCost;
  }

  void store_shared_nodes() {
    const auto earlier = [](const Group* a, const Group* b) { return a->position < b->position; };
    std::unordered_map<const Node*, std::set<Group*, decltype(earlier)>> computed_in;
    for (auto entry = graph_.nodes.rbegin(); entry != graph_.nodes.rend(); ++entry) {
      Node& node = **entry;
      if (!is_fusible(node)) continue;
      auto& groups = computed_in[&node];
      if (roots_.contains(&node)) {
        groups = {group_of_.at(&node)};
      } else if (groups.size() > 1 && is_worth_storing(node)) {
        groups = {*groups.begin()};
        (*groups.begin())->stored.push_back(&node);
        roots_.insert(&node);
      }
      for (const Value& input : node.inputs) {
        if (!in_memory(*input.node)) computed_in[input.node.get()].insert(groups.begin(), groups.end());
      }
    }
  }

  Application step_of(const Group& group) const {
    const Node& first = *group.stored[0];
    if (!is_fusible(first)) return {first.primitive, first.inputs};
    return LoopBuilder(group.stored, [&](const Node& node) { return in_memory(node); }).build(group.compute_type);
  }

  // A root that only its own loop reads stays in a register.
  void drop_private_roots() {
    std::unordered_set<const Node*> read_elsewhere;
    for (const Tensor& output : graph_.outputs) read_elsewhere.insert(behind_reshapes(output.value()).node.get());
    for (const Group& group : groups_) {
      for (const Value& input : step_of(group).inputs) read_elsewhere.insert(behind_reshapes(input).node.get());
    }
    for (Group& group : groups_) {
      std::erase_if(group.stored,
                    [&](const Node* node) { return !read_elsewhere.contains(node) && roots_.erase(node); });
    }
    std::erase_if(groups_, [](const Group& group) { return group.stored.empty(); });
  }

  Graph rebuild() {
    std::ranges::sort(groups_, [](const Group& a, const Group& b) { return a.position < b.position; });

    StepRebuilder rebuilder;
    for (const Group& group : groups_) {
      std::vector<Value> outputs;
      for (Node* node : group.stored) outputs = chained(std::move(outputs), node->output_values());
      const Application step = step_of(group);
      rebuilder.add(step.primitive, step.inputs, outputs, group.stored[0]->scope);
    }
    return rebuilder.finish(graph_);
  }

  const Graph& graph_;
  const Backend& backend_;
  bool merge_ops_;
  std::unordered_set<const Node*> roots_;
  std::deque<Group> groups_;
  std::unordered_map<const Node*, Group*> group_of_, last_toucher_;
};

}  // namespace

Graph fuse(const Graph& graph, const Backend& backend, bool merge_ops) {
  return Fusion(graph, backend, merge_ops).run();
}

}  // namespace fovea
