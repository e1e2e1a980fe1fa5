// The GPU's table from primitive to kernel. A row names a primitive P, and a file in this folder defines the function
// that the row calls. The rows declare those functions themselves, so no header lists them.
//
//   kKernel<P>             Work plan(Planner&, const P&, const Step&), which says what to launch for a step
//   kKernelWithSocket<P>   the same, for a kernel that stores its output with `deliver`, so that loops can be attached
//   kLowered<P>            Tensors lower(const Hardware&, const P&, const Tensors& inputs), which rewrites the op,
//                          usually with `Lowered::of`. It returns nothing for inputs that it does not suit
//
// An op that no row serves runs by its definition.

#include "fovea/cuda/families.h"

namespace fovea::cuda {

struct Row {
  bool (*matches)(const Primitive&);
  Work (*plan)(Planner&, const Primitive&, const Step&) = nullptr;
  Tensors (*lower)(const Hardware&, const Primitive&, const Tensors&) = nullptr;
  int output_sockets = 0;
};

template <typename P>
bool is_a(const Primitive& primitive) {
  return dynamic_cast<const P*>(&primitive) != nullptr;
}

template <typename P>
Work call_plan(Planner& planner, const Primitive& primitive, const Step& step) {
  Work plan(Planner&, const P&, const Step&);  // NOLINT(readability-redundant-declaration): some are defined below
  return plan(planner, static_cast<const P&>(primitive), step);
}

template <typename P>
Tensors call_lower(const Hardware& hardware, const Primitive& primitive, const Tensors& inputs) {
  Tensors lower(const Hardware&, const P&, const Tensors&);
  return lower(hardware, static_cast<const P&>(primitive), inputs);
}

template <typename P>
constexpr Row kKernel{.matches = is_a<P>, .plan = call_plan<P>};
template <typename P>
constexpr Row kKernelWithSocket{.matches = is_a<P>, .plan = call_plan<P>, .output_sockets = 1};
template <typename P>
constexpr Row kLowered{.matches = is_a<P>, .lower = call_lower<P>};

// clang-format off
constexpr Row kTable[] = {
    kKernel<Fused>,
    kKernel<FusedBatch>,
    kKernel<WithLoops>,
    kKernel<Lowered>,
    kKernel<Copy>,
    kKernel<AllReduce>,
    kLowered<Concat>, kKernel<Concat>,
    kKernelWithSocket<RandomUniform>,
    kKernelWithSocket<MaxPool>,
    kKernelWithSocket<MaxPoolGrad>,
    kKernelWithSocket<Resample>,
    kKernelWithSocket<AffineWarp>,
    kKernel<CheckIndices>,
    kKernel<Gather>,
    kLowered<ScatterAdd>,
    kLowered<LayerNormForward>,
    kLowered<LayerNormGrad>,
    kLowered<Moments>,
    kLowered<Attention>,
    kLowered<AttentionGrad>,
    kLowered<ContrastOperator>,
    kLowered<ContrastOperatorGrad>,
    kLowered<Matmul>,
    kLowered<ImageConvolution>,
    kLowered<ConvolutionWeightGrad>,
};
// clang-format on

Tensors lower_by_table(const Hardware& hardware, const Primitive& primitive, const Tensors& inputs) {
  for (const Row& row : kTable) {
    if (row.lower && row.matches(primitive)) return row.lower(hardware, primitive, inputs);
  }
  return {};
}

Lowered::Plan find_plan(const Primitive& primitive, const Specs& inputs) {
  for (const Row& row : kTable) {
    if (!row.plan || !row.matches(primitive)) continue;
    return [&row, &primitive](Planner& planner, const Step& step) { return row.plan(planner, primitive, step); };
  }
  const std::optional<CudaKernelSource> own = primitive.cuda_kernel(inputs);
  if (!own) return nullptr;
  const Launch launch{{own->entry, own->source}, own->blocks, own->threads_per_block, own->shared_bytes};
  return [launch](Planner& /*planner*/, const Step& /*step*/) { return Work{.launch = launch}; };
}

LoopSockets sockets_of(const Primitive& primitive) {
  if (const auto* lowered = dynamic_cast<const Lowered*>(&primitive)) return lowered->sockets;
  if (is_a<Reduce>(primitive)) return {.outputs = 1};  // it will become a loop that reduces
  for (const Row& row : kTable) {
    if (row.plan && row.matches(primitive)) return {.outputs = row.output_sockets};
  }
  return {};
}

Tensors Lowered::of(const Primitive& original, const Tensors& original_inputs, const Tensors& inputs, Specs outputs,
                    Plan plan, LoopSockets sockets, Plan plan_batch) {
  const int64_t cost = original.multiply_adds(specs_of(original_inputs));
  auto lowered = std::make_shared<Lowered>(original.name(), original.attributes(), std::move(outputs), cost);
  lowered->sockets = sockets;
  lowered->plan = std::move(plan);
  lowered->plan_batch = std::move(plan_batch);
  return apply_all(lowered, inputs);
}

Work plan(Planner& planner, const Lowered& lowered, const Step& step) { return lowered.plan(planner, step); }

Work plan(Planner& planner, const WithLoops& joined, const Step& step) {
  const WithLoops::Part& kernel = joined.kernel;
  return find_plan(*kernel.primitive, kernel.inputs)(planner, {step.primitive, kernel.inputs, kernel.outputs});
}

Work plan(Planner& planner, const Copy& /*copy*/, const Step& step) {
  return {.call = [&gpu = planner.gpu, bytes = step.output_specs[0].bytes()](Operands operands, CUstream stream) {
    gpu.driver().cuMemcpyDtoDAsync(device_pointer(operands[1]), device_pointer(operands[0]), bytes, stream);
  }};
}

Work plan(Planner& /*planner*/, const AllReduce& sum, const Step& step) {
  return {.call = [communicator = sum.communicator, spec = step.output_specs[0]](Operands operands, CUstream stream) {
    communicator->sum(operands[0], operands[1], spec, stream);
  }};
}

}  // namespace fovea::cuda
