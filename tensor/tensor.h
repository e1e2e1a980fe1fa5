#pragma once

#include <iosfwd>
#include <memory>

#include "fovea/base/lists.h"
#include "fovea/tensor/device.h"
#include "fovea/tensor/dtype.h"
#include "fovea/tensor/shape.h"

namespace fovea {

// All that is known of a tensor before it is evaluated. Elements are stored densely, last axis fastest.
struct TensorSpec {
  Shape shape;
  DType dtype = DType::float32;
  Device device = default_device();

  size_t bytes() const { return shape.count() * size_of(dtype); }
  TensorSpec with(const Shape& other) const { return {other, dtype, device}; }
  TensorSpec with(DType other) const { return {shape, other, device}; }
  bool operator==(const TensorSpec&) const = default;
};
using Specs = std::vector<TensorSpec>;

std::string to_string(const TensorSpec& spec);
size_t total_bytes(const Specs& specs);

struct Node;

// One output of one node. Unlike a Tensor, it never changes.
struct Value {
  std::shared_ptr<Node> node;
  int output = 0;

  const TensorSpec& spec() const;
  bool operator==(const Value&) const = default;
};

// A lazy array: an op checks shapes and adds a node to a graph, and reading a value evaluates it.
// Copies of a Tensor are the same tensor: `assign` to one shows in all.
class Tensor {
 public:
  Tensor() = default;
  Tensor(Value value) : cell_(std::make_shared<Value>(std::move(value))) {}
  Tensor(const Tensor& other) : cell_(other.cell_) { other.note_use(); }
  // NOLINTNEXTLINE(performance-move-constructor-init): either variable may be the one that is rebound later
  Tensor(Tensor&& other) noexcept : cell_(std::move(other.cell_)), rebound_(other.rebound_) {}
  // Makes this variable name another tensor. Compiled functions that have read the variable are traced again.
  Tensor& operator=(Tensor other) noexcept;

  // Copies `spec.bytes()` bytes from the host.
  static Tensor from_bytes(const void* bytes, const TensorSpec& spec);
  template <typename T = float>
  static Tensor from(const std::vector<T>& values, const Shape& shape, Device device = default_device()) {
    if (values.size() != shape.count()) fail("Tensor::from: {} values do not fill shape {}", values.size(), shape);
    return from_bytes(values.data(), {shape, dtype_of<T>(), device});
  }

  bool defined() const { return cell_ != nullptr; }
  const TensorSpec& spec() const;
  const Shape& shape() const { return spec().shape; }
  DType dtype() const { return spec().dtype; }
  Device device() const { return spec().device; }
  int rank() const { return shape().rank(); }
  int64_t size(int axis) const { return shape()[axis]; }
  int64_t count() const { return shape().count(); }

  // These evaluate, and wait for the device.
  void read_bytes(void* host) const;
  template <typename T = float>
  std::vector<T> to_vector() const {
    std::vector<T> values(count());
    read_as(values.data(), dtype_of<T>());
    return values;
  }
  double item() const;
  // A copy with no history.
  Tensor to(Device device) const;

  const Value& value() const;

 private:
  friend class Storage;

  void read_as(void* host, DType dtype) const;
  void note_use() const;

  std::shared_ptr<Value> cell_;
  mutable std::shared_ptr<bool> rebound_;  // shared with the traces that have read this variable
};
using Tensors = std::vector<Tensor>;

inline Specs specs_of(const Tensors& tensors) { return mapped(tensors, &Tensor::spec); }

struct NamedTensor {
  std::string name;
  Tensor tensor;
};
using NamedTensors = std::vector<NamedTensor>;

inline Tensors tensors_of(const NamedTensors& named) { return mapped(named, &NamedTensor::tensor); }

inline NamedTensors with_prefix(const std::string& prefix, NamedTensors named) {
  for (NamedTensor& item : named) item.name.insert(0, prefix);
  return named;
}

// Computes the tensors together, sharing common work. Defined in runtime/.
void evaluate(const Tensors& tensors);

// The spec and the values, with long axes shortened.
std::string to_string(const Tensor& tensor);
std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

}  // namespace fovea

template <>
struct fmt::formatter<fovea::TensorSpec> : fovea::ToStringFormatter {};
template <>
struct fmt::formatter<fovea::Tensor> : fovea::ToStringFormatter {};
