#include "fovea/ops/all_reduce.h"

#include "fovea/ops/view.h"

namespace fovea {

Tensors AllReduce::gradient(const Backward& backward) const {
  return {apply<AllReduce>({backward.grad()}, communicator)};
}

CpuKernel AllReduce::cpu_kernel(const Specs& inputs) const {
  return [carrier = communicator, spec = inputs[0]](const KernelArgs& args) {
    carrier->sum(args.inputs[0], args.outputs[0], spec, nullptr);
  };
}

Tensor all_reduce(const Tensor& x, const Ranks& ranks) {
  return ranks.communicator ? apply<AllReduce>({x}, ranks.communicator) : reshape(x, x.shape());
}

}  // namespace fovea
