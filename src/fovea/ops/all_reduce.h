#pragma once

#include "fovea/tensor/primitive.h"

namespace fovea {

// Carries sums between the processes of a data-parallel job.
class Communicator {
 public:
  virtual ~Communicator() = default;
  // The arrays are on `spec.device`. On a GPU the sum is queued on `stream`, a cudaStream_t.
  virtual void sum(const void* input, void* output, const TensorSpec& spec, void* stream) = 0;
};

// This process's part in a job. The default is a job of one.
struct Ranks {
  std::shared_ptr<Communicator> communicator;
  double share = 1;  // of the samples in the global batch
};

// The sum of `x` over all ranks. Every rank must build its sums in the same order.
Tensor all_reduce(const Tensor& x, const Ranks& ranks);

struct AllReduce final : Primitive {
  explicit AllReduce(std::shared_ptr<Communicator> carrier) : communicator(std::move(carrier)) {}
  std::string name() const override { return "all_reduce"; }
  Specs infer(const Specs& inputs) const override { return inputs; }
  Tensors gradient(const Backward& backward) const override;
  CpuKernel cpu_kernel(const Specs& inputs) const override;

  std::shared_ptr<Communicator> communicator;
};

}  // namespace fovea
