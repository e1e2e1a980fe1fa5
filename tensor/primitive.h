#pragma once

#include <optional>
#include <span>

#include "fovea/tensor/tensor.h"

namespace fovea {

// What a gradient rule is given.
struct Backward {
  Tensors inputs;
  Tensors outputs;
  Tensors output_grads;
  std::vector<bool> wanted;  // for each input; computing more is harmless, since dead nodes are dropped

  const Tensor& output() const { return outputs[0]; }
  const Tensor& grad() const { return output_grads[0]; }
};

// The dense arrays that a kernel reads and fills.
struct KernelArgs {
  std::span<void* const> inputs;
  std::span<void* const> outputs;
  // Given to a primitive's own kernel. Asking for an array as another of the tensors' types is then an error.
  std::span<const TensorSpec> input_specs = {}, output_specs = {};

  template <typename T>
  const T* in(size_t index) const {
    check<T>("input", input_specs, index);
    return static_cast<const T*>(inputs[index]);
  }
  template <typename T>
  T* out(size_t index = 0) const {
    check<T>("output", output_specs, index);
    return static_cast<T*>(outputs[index]);
  }

 private:
  template <typename T>
  void check(const char* role, std::span<const TensorSpec> specs, size_t index) const {
    if (output_specs.empty()) return;
    if (index >= specs.size()) fail("a kernel asked for {} {}, but has only {}", role, index, specs.size());
    if constexpr (kIsElement<T>) {
      if (specs[index].dtype == dtype_of<T>()) return;
      fail("a kernel asked for {} {} as {}, but it is {}", role, index, dtype_of<T>(), specs[index].dtype);
    }
  }
};
using CpuKernel = std::function<void(const KernelArgs&)>;

// An `extern "C" __global__` function whose parameters are the inputs' pointers and then the outputs'.
struct CudaKernelSource {
  std::string source;
  std::string entry;
  int64_t blocks = 1;
  int threads_per_block = 256;
  size_t shared_bytes = 0;
};

// An operation that a graph node applies. To run, it needs a definition, kernels of its own, or a kernel in a backend.
class Primitive {
 public:
  virtual ~Primitive() = default;

  virtual std::string name() const = 0;
  // Every setting, as text. Nodes with the same primitive class, name, attributes and inputs are computed once.
  // Without it, none are shared.
  virtual std::optional<std::string> attributes() const { return std::nullopt; }

  // Checks the inputs and gives the outputs' specs.
  virtual Specs infer(const Specs& inputs) const = 0;

  // One gradient for each input, written as ops; an undefined tensor stands for zero.
  // If the list is empty, the definition is differentiated instead.
  virtual Tensors gradient(const Backward& /*backward*/) const { return {}; }

  // The outputs in simpler ops. It runs where a backend has no kernel for the op, and tests compare kernels with it.
  virtual Tensors definition(const Tensors& /*inputs*/) const { return {}; }

  // Called once for each compiled program.
  virtual CpuKernel cpu_kernel(const Specs& /*inputs*/) const { return nullptr; }
  virtual std::optional<CudaKernelSource> cuda_kernel(const Specs& /*inputs*/) const { return std::nullopt; }

  virtual int64_t multiply_adds(const Specs& /*inputs*/) const { return 0; }
};
using PrimitivePtr = std::shared_ptr<const Primitive>;

// A primitive that is given its name and its attributes when it is made.
struct NamedPrimitive : Primitive {
  explicit NamedPrimitive(std::string op, std::optional<std::string> details = "")
      : label(std::move(op)), settings(std::move(details)) {}
  std::string name() const final { return label; }
  std::optional<std::string> attributes() const final { return settings; }

  std::string label;
  std::optional<std::string> settings;
};

// Adds a node to the graph.
Tensors apply_all(PrimitivePtr primitive, const Tensors& inputs);
Tensor apply_one(PrimitivePtr primitive, const Tensors& inputs);

template <typename P, typename... Settings>
Tensor apply(const Tensors& inputs, Settings&&... settings) {
  return apply_one(std::make_shared<const P>(std::forward<Settings>(settings)...), inputs);
}

}  // namespace fovea
