#include "fovea/tensor/node.h"

#include <atomic>

namespace fovea {

// Keeps every count of bytes far from overflow.
constexpr double kMaxElements = 1e15;

static void check_sizes(const Shape& shape, const Primitive* maker) {
  double elements = 1;
  for (const int64_t size : shape) elements *= size < 0 ? 2 * kMaxElements : std::max<int64_t>(size, 1);
  if (elements > kMaxElements) fail("{}: {} is no possible shape", maker ? maker->name() : "tensor", shape);
}

Node::Node(PrimitivePtr applied, std::vector<Value> operands, Specs results)
    : primitive(std::move(applied)),
      inputs(std::move(operands)),
      outputs(std::move(results)),
      id(next_id()),
      scope(Scope::current()),
      oldest_ancestor(id) {
  for (const Value& input : inputs) {
    oldest_ancestor = std::min(oldest_ancestor, input.node->oldest_ancestor);
    bytes_held_by_calls = std::max(bytes_held_by_calls, input.node->bytes_held_by_calls);
  }
  for (const TensorSpec& spec : outputs) check_sizes(spec.shape, primitive.get());
}

// Releases a long history in a loop, where recursion would overflow the stack.
Node::~Node() {
  std::vector<Value> pending = std::move(inputs);
  while (!pending.empty()) {
    const std::shared_ptr<Node> node = std::move(pending.back().node);
    pending.pop_back();
    if (node.use_count() > 1) continue;
    for (Value& input : node->inputs) pending.push_back(std::move(input));
    node->inputs.clear();
  }
}

uint64_t Node::next_id() {
  static std::atomic<uint64_t> count;
  return count.fetch_add(1, std::memory_order_relaxed);
}

std::vector<Value> Node::output_values() {
  std::vector<Value> values;
  for (size_t index = 0; index < outputs.size(); ++index) values.push_back(output(index));
  return values;
}

const TensorSpec& Value::spec() const { return node->outputs[output]; }

Tensor make_leaf(const TensorSpec& spec, std::shared_ptr<Buffer> buffer) {
  auto node = std::make_shared<Node>(nullptr, std::vector<Value>{}, Specs{spec});
  if (buffer) node->buffers.push_back(std::move(buffer));
  return Value{std::move(node)};
}

static std::shared_ptr<Node> make_node(PrimitivePtr primitive, const Tensors& inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined()) fail("{}: input {} is an undefined tensor", primitive->name(), i);
    if (inputs[i].device() != inputs[0].device()) {
      fail("{}: inputs are on {} and on {}", primitive->name(), inputs[0].device(), inputs[i].device());
    }
  }
  Specs outputs = primitive->infer(specs_of(inputs));
  return std::make_shared<Node>(std::move(primitive), mapped(inputs, &Tensor::value), std::move(outputs));
}

Tensors apply_all(PrimitivePtr primitive, const Tensors& inputs) {
  return make_node(std::move(primitive), inputs)->output_tensors();
}

Tensor apply_one(PrimitivePtr primitive, const Tensors& inputs) {
  return Value{make_node(std::move(primitive), inputs)};
}

std::vector<Node*> ancestors(const Tensors& outputs, const std::function<bool(const Node&)>& stop) {
  std::vector<Node*> nodes;
  std::unordered_set<const Node*> seen;
  const auto visit = [&](const Value& value) {
    if (seen.insert(value.node.get()).second) nodes.push_back(value.node.get());
  };
  for (const Tensor& output : outputs) visit(output.value());
  for (size_t next = 0; next < nodes.size();) {
    const Node& node = *nodes[next++];
    if (stop && stop(node)) continue;
    for (const Value& input : node.inputs) visit(input);
  }
  std::sort(nodes.begin(), nodes.end(), [](const Node* a, const Node* b) { return a->id < b->id; });
  return nodes;
}

const std::shared_ptr<Buffer>& Storage::of(const Tensor& tensor) {
  const Value& value = tensor.value();
  if (!value.node->evaluated()) evaluate({tensor});
  return value.node->buffers[value.output];
}

Buffer& Storage::overwrite(const Tensor& tensor) {
  const TensorSpec spec = tensor.spec();
  Value& value = *tensor.cell_;
  const bool shared = value.node.use_count() > 1;
  if (!value.node->evaluated()) {
    value = make_leaf(spec, allocate(spec.device, spec.bytes())).value();
  } else if (shared || value.node->primitive) {
    std::shared_ptr<Buffer>& old = value.node->buffers[value.output];
    const Tensor leaf = make_leaf(spec, old);
    if (shared) {
      old = allocate(spec.device, spec.bytes());
      old->copy_from(*Storage::of(leaf));
      std::vector<std::weak_ptr<Node>>& earlier = leaf.value().node->earlier_values;
      earlier = std::move(value.node->earlier_values);
      std::erase_if(earlier, [](const auto& node) { return node.expired(); });
      earlier.push_back(value.node);
    }
    value = leaf.value();
  }
  Buffer& buffer = *value.node->buffers[0];
  ++buffer.version;
  return buffer;
}

}  // namespace fovea
