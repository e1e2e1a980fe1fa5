#include "fovea/ops/all_reduce.h"

#include "fovea/ops/view.h"

namespace fovea {

static void check_summable(const TensorSpec& spec) {
  if (spec.dtype != accumulation_type(spec.dtype)) fail("all_reduce: takes float32 or float64, not {}", spec);
}

Specs AllReduce::infer(const Specs& inputs) const {
  check_summable(inputs[0]);
  return inputs;
}

Tensors AllReduce::gradient(const Backward& backward) const { return {all_reduce(backward.grad(), {communicator})}; }

CpuKernel AllReduce::cpu_kernel(const Specs& inputs) const {
  return [carrier = communicator, spec = inputs[0]](const KernelArgs& args) {
    carrier->sum(args.inputs[0], args.outputs[0], spec, nullptr);
  };
}

Specs BeginSum::infer(const Specs& inputs) const {
  check_summable(inputs[0]);
  int64_t count = 0;
  for (const TensorSpec& input : inputs) {
    if (input.dtype != inputs[0].dtype) fail("all_reduce: {} and {} cannot share a bucket", inputs[0], input);
    count += input.shape.count();
  }
  return {inputs[0].with(Shape{count})};
}

Tensors BeginSum::definition(const Tensors& inputs) const {
  const Tensors flat = mapped(inputs, [](const Tensor& input) { return flatten(input); });
  return {apply<AllReduce>({concat(flat, 0)}, communicator)};
}

CpuKernel BeginSum::cpu_kernel(const Specs& inputs) const {
  return [carrier = communicator, inputs, packed = infer(inputs)[0]](const KernelArgs& args) {
    char* next = args.out<char>();
    for (size_t i = 0; i < inputs.size(); ++i) next = std::copy_n(args.in<char>(i), inputs[i].bytes(), next);
    carrier->begin_sum(args.outputs[0], packed);
  };
}

Tensors FinishSum::definition(const Tensors& inputs) const {
  Tensors unpacked;
  int64_t first = 0;
  for (const TensorSpec& part : parts) {
    unpacked.push_back(reshape(slice(inputs[0], 0, first, first + part.shape.count()), part.shape));
    first += part.shape.count();
  }
  return unpacked;
}

CpuKernel FinishSum::cpu_kernel(const Specs& /*inputs*/) const {
  return [carrier = communicator, specs = parts](const KernelArgs& args) {
    carrier->finish_sum(args.inputs[0]);
    const char* next = args.in<char>(0);
    for (size_t i = 0; i < specs.size(); next += specs[i++].bytes())
      std::copy_n(next, specs[i].bytes(), args.out<char>(i));
  };
}

Tensor all_reduce(const Tensor& x, const Ranks& ranks) {
  return ranks.communicator ? apply<AllReduce>({x}, ranks.communicator) : reshape(x, x.shape());
}

Tensors all_reduce_gradients(const Tensors& gradients, const Ranks& ranks, size_t bucket_bytes) {
  if (!ranks.communicator) return gradients;
  // Last to first, which is roughly how the backward pass makes them.
  Tensors sums(gradients.size());
  for (size_t end = gradients.size(), first = end; end > 0; end = first) {
    for (size_t bytes = 0; first > 0 && bytes < bucket_bytes;) bytes += gradients[--first].spec().bytes();
    const Tensors bucket(gradients.begin() + first, gradients.begin() + end);
    const Tensors summed = apply_all(std::make_shared<const FinishSum>(ranks.communicator, specs_of(bucket)),
                                     {apply<BeginSum>(bucket, ranks.communicator)});
    std::copy(summed.begin(), summed.end(), sums.begin() + first);
  }
  return sums;
}

}  // namespace fovea
