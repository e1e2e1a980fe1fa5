#pragma once

#include "fovea/tensor/primitive.h"

namespace fovea {

// Carries sums of float32 or float64 arrays between the processes of a data-parallel job.
class Communicator {
 public:
  virtual ~Communicator() = default;
  // The arrays are on `spec.device`. On a GPU the sum is queued on `stream`, a cudaStream_t.
  virtual void sum(const void* input, void* output, const TensorSpec& spec, void* stream) = 0;

  // On the CPU: a sum in place, which may go on in the background until it is finished.
  virtual void begin_sum(void* data, const TensorSpec& spec) { sum(data, data, spec, nullptr); }
  virtual void finish_sum(const void* /*data*/) {}
};

// This process's part in a job. The default is a job of one.
struct Ranks {
  std::shared_ptr<Communicator> communicator;
  double share = 1;  // of the samples in the global batch
};

// The sum of `x` over all ranks. Every rank must build its sums in the same order.
Tensor all_reduce(const Tensor& x, const Ranks& ranks);

// The same for many tensors, in buckets. In a compiled function each bucket sets off as soon as its gradients are
// ready, and travels beside the rest of the backward pass.
Tensors all_reduce_gradients(const Tensors& gradients, const Ranks& ranks, size_t bucket_bytes = size_t{16} << 20);

struct AllReduce final : Primitive {
  explicit AllReduce(std::shared_ptr<Communicator> carrier) : communicator(std::move(carrier)) {}
  std::string name() const override { return "all_reduce"; }
  Specs infer(const Specs& inputs) const override;
  Tensors gradient(const Backward& backward) const override;
  CpuKernel cpu_kernel(const Specs& inputs) const override;

  std::shared_ptr<Communicator> communicator;
};

// Packs its inputs into one flat array and starts summing that. Only a FinishSum may read it.
struct BeginSum final : Primitive {
  explicit BeginSum(std::shared_ptr<Communicator> carrier) : communicator(std::move(carrier)) {}
  std::string name() const override { return "begin_sum"; }
  Specs infer(const Specs& inputs) const override;
  Tensors definition(const Tensors& inputs) const override;
  CpuKernel cpu_kernel(const Specs& inputs) const override;

  std::shared_ptr<Communicator> communicator;
};

// Waits for that sum, and unpacks it.
struct FinishSum final : Primitive {
  FinishSum(std::shared_ptr<Communicator> carrier, Specs packed)
      : communicator(std::move(carrier)), parts(std::move(packed)) {}
  std::string name() const override { return "finish_sum"; }
  Specs infer(const Specs& /*inputs*/) const override { return parts; }
  Tensors definition(const Tensors& inputs) const override;
  CpuKernel cpu_kernel(const Specs& inputs) const override;

  std::shared_ptr<Communicator> communicator;
  Specs parts;
};

}  // namespace fovea
