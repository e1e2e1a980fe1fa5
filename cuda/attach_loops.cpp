// Between a network's large kernels lie small loops: a residual sum before a norm, a scale after a reduction. Each
// costs a launch that everything after it waits for, and a trip through memory. A kernel can do that work on the way.
// It can also store its output in another order, or in its place in a concat, together with the concat's other parts.

#include <unordered_set>

#include "fovea/cuda/families.h"

namespace fovea::cuda {
namespace {

// A kernel, and the loops that have been attached to it.
struct Host {
  Node* kernel;
  Node* before = nullptr;
  std::vector<Node*> after;
};

// A loop that copies all of its input, in another order but in rows that are long enough to store well.
bool is_reordering(const Node& node) {
  const auto* loop = node.as<Fused>();
  if (!loop || loop->instructions.size() != 1 || node.inputs.empty()) return false;
  const Strides& strides = loop->instructions[0].strides;
  return node.inputs[0].spec().shape.count() == loop->space.count() && strides != contiguous_strides(loop->space) &&
         std::ranges::min(strides) > 0 && strides[-1] == 1 && loop->space[-1] >= 16;
}

// Whether the threads that have the elements of this input at hand can do all the node's work.
bool can_follow(const Node& node, int input) {
  const TensorSpec& spec = node.inputs[input].spec();
  constexpr size_t kMostCopies = 4;  // which a thread makes one after another
  if (node.as<Concat>())
    return node.inputs.size() <= kMostCopies && node.outputs[0].bytes() <= kMostCopies * spec.bytes();
  return node.as<Fused>()->loads_densely(input, spec) || is_reordering(node);
}

class Attachment {
 public:
  Attachment(const Graph& graph) : graph_(graph) {
    for (const Tensor& output : graph.outputs) results_.insert(behind_reshapes(output.value()));
    for (Node* node : graph.steps()) {
      position_[node] = hosts_.size();
      hosts_.push_back({node});
      for (const Value& input : node->inputs) readers_[behind_reshapes(input)].push_back(node);
    }
  }

  Graph run() {
    for (Host& host : hosts_) {
      if (!attach_to_producer(*host.kernel)) attach_producer_to(host);
    }
    StepRebuilder rebuilder;
    for (const Host& host : hosts_) {
      if (!is_attached(*host.kernel)) add_step(host, rebuilder);
    }
    return rebuilder.finish(graph_);
  }

 private:
  bool is_attached(const Node& node) const { return hosts_[position_.at(&node)].kernel != &node; }

  // A loop that gives one of the graph's results stays alone, so that it can update state in place.
  bool can_be_attached(Node& node) const {
    const auto* loop = node.as<Fused>();
    if (node.evaluated() || (loop && (loop->reduces() || loop->compute_type != DType::float32))) return false;
    if (!loop && !(node.as<Concat>() && is_floating(node.outputs[0].dtype))) return false;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (results_.contains(node.output(i))) return false;
    }
    return node.outputs[0].bytes() > 0 && !is_attached(node);
  }

  // A loop can follow the last of its producers, if it reads from that only the element at hand.
  bool attach_to_producer(Node& node) {
    if (!can_be_attached(node)) return false;
    const auto position_of = [&](const Value& input) {
      const Node& producer = *behind_reshapes(input).node;
      return producer.evaluated() ? -1 : position_.at(&producer);
    };
    int last = -1;
    for (const Value& input : node.inputs) last = std::max(last, position_of(input));
    if (last < 0) return false;
    Host& host = hosts_[last];
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (position_of(node.inputs[i]) != last) continue;
      if (!is_handed_on(host, behind_reshapes(node.inputs[i]), node) || !can_follow(node, i)) return false;
    }
    host.after.push_back(&node);
    position_[&node] = last;
    return true;
  }

  // Whether the thread that runs `reader` on an element is the one that has made that element of `value`.
  bool is_handed_on(const Host& host, const Value& value, const Node& reader) const {
    Node& maker = *value.node;
    if (&maker != host.kernel) return &maker != host.before && maker.as<Fused>() && !is_reordering(maker);
    if (const auto* loop = maker.as<Fused>()) {  // fusion has already joined the loops that are better as one
      return loop->outputs[value.output].reduction || (reader.as<Concat>() && can_be_attached(maker));
    }
    return value.output < sockets_of(*host.kernel->primitive).outputs;
  }

  void attach_producer_to(Host& host) {
    const Node& kernel = *host.kernel;
    const int socket = sockets_of(*kernel.primitive).input, position = position_.at(&kernel);
    if (socket < 0) return;
    Node& loop = *behind_reshapes(kernel.inputs[socket]).node;
    const auto is_from_loop = [&](const Value& input) { return behind_reshapes(input).node.get() == &loop; };
    if (loop.as<Concat>() || !can_be_attached(loop) || std::ranges::count_if(kernel.inputs, is_from_loop) > 1) return;
    for (size_t i = 0; i < loop.outputs.size(); ++i) {
      for (const Node* reader : readers_[loop.output(i)]) {
        if (position_.at(reader) < position) return;
      }
    }
    host.before = &loop;
    position_[&loop] = position;
  }

  void add_step(const Host& host, StepRebuilder& rebuilder) {
    Node& kernel = *host.kernel;
    if (!host.before && host.after.empty()) {
      return rebuilder.add(kernel.primitive, kernel.inputs, kernel.output_values(), kernel.scope);
    }
    std::vector<Node*> members = chained(host.after, {&kernel});
    if (host.before) members.push_back(host.before);
    const auto is_member = [&](const Node* node) { return std::count(members.begin(), members.end(), node) > 0; };

    // These two pass in registers, and reach memory only if something else reads them.
    const int socket = sockets_of(*kernel.primitive).input;
    const Value fed = host.before ? behind_reshapes(kernel.inputs[socket]) : Value{};
    const Value handed = kernel.as<Fused>() ? Value{} : kernel.output(0);
    const auto is_stored = [&](const Value& value) {
      const std::vector<Node*>& readers = readers_[value];
      if (value == fed) return readers.size() > 1;
      return value != handed || host.after.empty() || results_.contains(value) ||
             !std::all_of(readers.begin(), readers.end(), is_member);
    };

    std::vector<Value> inputs, outputs;
    for (Node* member : members) {
      for (const Value& input : member->inputs) {
        if (const Value& owner = behind_reshapes(input); !is_member(owner.node.get())) index_or_append(inputs, owner);
      }
      for (const Value& output : member->output_values()) {
        if (is_stored(output)) outputs.push_back(output);
      }
    }
    const std::vector<Value> operands = chained(inputs, outputs);
    const auto part_of = [&](Node& member) {
      WithLoops::Part part{member.primitive, member.input_specs(), member.outputs};
      const auto add_slot = [&](const Value& value, bool is_absent) {
        part.slots.push_back(is_absent ? -1 : std::find(operands.begin(), operands.end(), value) - operands.begin());
      };
      for (const Value& input : member.inputs) {
        const Value& owner = behind_reshapes(input);
        if (is_member(owner.node.get())) part.input_at_hand = static_cast<int>(part.slots.size());
        add_slot(owner, owner == fed || owner == handed);
      }
      for (const Value& output : member.output_values()) add_slot(output, !is_stored(output));
      return part;
    };

    auto joined = std::make_shared<WithLoops>();
    joined->kernel = part_of(kernel);
    if (host.before) joined->loops.emplace_back(part_of(*host.before)).fed_output = fed.output;
    for (Node* loop : host.after) joined->loops.push_back(part_of(*loop));
    joined->operand_count = operands.size();
    for (const Value& output : outputs) joined->outputs.push_back(output.spec());
    rebuilder.add(joined, inputs, outputs, kernel.scope);
  }

  const Graph& graph_;
  std::vector<Host> hosts_;                        // one for each step
  std::unordered_map<const Node*, int> position_;  // of the host that it runs in
  std::unordered_map<Value, std::vector<Node*>> readers_;
  std::unordered_set<Value> results_;
};

}  // namespace

std::string WithLoops::summary() const {
  std::string text = describe(*kernel.primitive);
  for (const Part& loop : loops) {
    const std::string own = describe(*loop.primitive);
    text = loop.fed_output >= 0 ? fmt::format("{}, then {}", own, text) : fmt::format("{}, then {}", text, own);
  }
  return text;
}

Graph attach_loops(const Graph& graph) { return Attachment(graph).run(); }

}  // namespace fovea::cuda
