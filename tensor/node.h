#pragma once

#include "fovea/tensor/buffer.h"
#include "fovea/tensor/primitive.h"
#include "fovea/tensor/scope.h"

namespace fovea {

// One application of a primitive to its inputs. It keeps those alive, so a tensor holds its whole history.
struct Node : std::enable_shared_from_this<Node> {
  Node(PrimitivePtr applied, std::vector<Value> operands, Specs results);
  Node(Node&&) = delete;
  ~Node();

  // Ids grow with time, so a node's id is greater than those of its inputs.
  static uint64_t next_id();

  template <typename P>
  const P* as() const {
    return dynamic_cast<const P*>(primitive.get());
  }
  Value output(int index = 0) { return {shared_from_this(), index}; }
  Tensors input_tensors() const { return {inputs.begin(), inputs.end()}; }
  Tensors output_tensors() {
    return mapped(output_values(), [](Value value) { return Tensor(std::move(value)); });
  }
  std::vector<Value> output_values();
  Specs input_specs() const { return mapped(inputs, &Value::spec); }
  bool evaluated() const { return !buffers.empty(); }

  PrimitivePtr primitive;  // null in a leaf: stored data, or a placeholder while tracing
  std::vector<Value> inputs;
  Specs outputs;
  std::vector<std::shared_ptr<Buffer>> buffers;  // one for each output, once evaluated
  uint64_t id;
  Scope::Label scope;
  std::vector<std::weak_ptr<Node>> earlier_values;  // the values that `assign` replaced, while expressions read them

  // Set in the results of a compiled function, whose `inputs` lack some of what they were computed from.
  struct Omitted {
    // The tensors from outside that the function read. If a node held their values, every assignment would copy them.
    std::shared_ptr<const Tensors> captured;
    bool restored = false;  // whether `grad` has added those to `inputs`
    // If the arguments were dropped to save memory, the id of their oldest ancestor.
    uint64_t dropped_from = UINT64_MAX;
  };
  std::unique_ptr<Omitted> omitted;
  uint64_t oldest_ancestor;
  size_t bytes_held_by_calls = 0;  // arguments that the longest chain of compiled calls behind this node keeps alive
};

// A leaf. Without a buffer it is a placeholder, which cannot be evaluated.
Tensor make_leaf(const TensorSpec& spec, std::shared_ptr<Buffer> buffer = nullptr);

// The nodes that `outputs` depend on, oldest first. A node that `stop` accepts is listed, but not its inputs.
std::vector<Node*> ancestors(const Tensors& outputs, const std::function<bool(const Node&)>& stop = nullptr);

// The only way to change a tensor's data.
class Storage {
 public:
  // Evaluates `tensor` if need be.
  static const std::shared_ptr<Buffer>& of(const Tensor& tensor);

  // Readies `tensor` to be overwritten and cuts its history. It keeps its buffer, which compiled programs point at;
  // expressions built from its old value get a copy. A tensor not yet evaluated gets a buffer with no contents.
  static Buffer& overwrite(const Tensor& tensor);

  // Makes `tensor` and its copies stand for another value, of any type, and returns the one before. Compiled functions
  // do not notice, so the caller must put that one back.
  static Value exchange(const Tensor& tensor, Value other) { return std::exchange(*tensor.cell_, std::move(other)); }
};

}  // namespace fovea

template <>
struct std::hash<fovea::Value> {
  size_t operator()(const fovea::Value& value) const { return std::hash<void*>()(value.node.get()) + value.output; }
};
