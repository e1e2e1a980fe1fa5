#include "fovea/cuda/backend.h"

#include <cstdio>

#include "fovea/cuda/executable.h"
#include "fovea/cuda/families.h"

namespace fovea::cuda {
namespace {

template <typename P>
const P* as(const Primitive& primitive) {
  return dynamic_cast<const P*>(&primitive);
}

Work plan_copy(const Gpu& gpu, const Step& step) {
  return {.call = [&gpu, bytes = step.output_specs[0].bytes()](Operands operands, CUstream stream) {
    gpu.driver().cuMemcpyDtoDAsync(device_pointer(operands[1]), device_pointer(operands[0]), bytes, stream);
  }};
}

Work plan_all_reduce(const AllReduce& sum, const Step& step) {
  return {.call = [communicator = sum.communicator, spec = step.output_specs[0]](Operands operands, CUstream stream) {
    communicator->sum(operands[0], operands[1], spec, stream);
  }};
}

// Empty for a primitive that has no kernel here.
Lowered::Plan plan_for(const Primitive& primitive, const Specs& inputs) {
  if (const auto* lowered = as<Lowered>(primitive)) return lowered->plan;
  if (const auto* joined = as<WithLoops>(primitive)) {
    return [&kernel = joined->kernel](Planner& planner, const Step& step) {
      return plan_for(*kernel.primitive, kernel.inputs)(planner, {step.primitive, kernel.inputs, kernel.outputs});
    };
  }
  if (as<Copy>(primitive)) return [](Planner& planner, const Step& step) { return plan_copy(planner.gpu, step); };

  const auto for_hardware = [](auto plan, const auto& settings) {
    return
        [plan, &settings](Planner& planner, const Step& step) { return plan(planner.gpu.hardware(), settings, step); };
  };
  if (const auto* fused = as<Fused>(primitive)) return for_hardware(plan_fused, *fused);
  if (const auto* batch = as<FusedBatch>(primitive)) return for_hardware(plan_fused_batch, *batch);
  if (const auto* resample = as<Resample>(primitive)) return for_hardware(plan_resample, *resample);

  const auto by = [](auto plan, const auto& settings) {
    return [plan, &settings](Planner& /*planner*/, const Step& step) { return plan(settings, step); };
  };
  if (const auto* pool = as<MaxPool>(primitive)) return by(plan_max_pool, pool->options);
  if (const auto* pool = as<MaxPoolGrad>(primitive)) return by(plan_max_pool, pool->options);
  if (const auto* warp = as<AffineWarp>(primitive)) return by(plan_warp, *warp);
  if (const auto* concat = as<Concat>(primitive)) return by(plan_concat, *concat);
  if (const auto* random = as<RandomUniform>(primitive)) return by(plan_random, *random);
  if (const auto* sum = as<AllReduce>(primitive)) return by(plan_all_reduce, *sum);

  const std::optional<CudaKernelSource> own = primitive.cuda_kernel(inputs);
  if (!own) return nullptr;
  const Launch launch{{own->entry, own->source}, own->blocks, own->threads_per_block, own->shared_bytes};
  return [launch](Planner& /*planner*/, const Step& /*step*/) { return Work{.launch = launch}; };
}

void refuse_float64(const Specs& specs) {
  for (const TensorSpec& spec : specs) {
    if (spec.dtype == DType::float64) fail("{}: float64 runs on the CPU only; on a GPU, use float32 or bfloat16", spec);
  }
}

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(Planner& planner) : planner_(planner), gpu_(planner.gpu) {}

  std::shared_ptr<Buffer> allocate(size_t bytes) override { return gpu_.allocate(bytes); }

  Tensors lower(const Primitive& primitive, const Tensors& inputs) const override {
    refuse_float64(specs_of(inputs));
    const Hardware& hardware = gpu_.hardware();
    if (const auto* op = as<Matmul>(primitive)) return lower_matmul(*op, inputs);
    if (const auto* op = as<ImageConvolution>(primitive)) return lower_convolution(hardware, *op, inputs);
    if (const auto* op = as<ConvolutionWeightGrad>(primitive)) return lower_weight_grad(hardware, *op, inputs);
    if (const auto* op = as<LayerNorm>(primitive)) return lower_layer_norm(*op, inputs);
    if (const auto* op = as<LayerNormGrad>(primitive)) return lower_layer_norm_grad(hardware, *op, inputs);
    if (const auto* op = as<Moments>(primitive)) return lower_moments(*op, inputs);
    if (const auto* op = as<Attention>(primitive)) return lower_attention(hardware, *op, inputs);
    if (const auto* op = as<AttentionGrad>(primitive)) return lower_attention_grad(hardware, *op, inputs);
    if (const auto* op = as<ContrastOperator>(primitive)) return lower_contrast(*op, inputs);
    if (const auto* op = as<ContrastOperatorGrad>(primitive)) return lower_contrast_grad(hardware, *op, inputs);
    if (const auto* op = as<Concat>(primitive)) return lower_concat(*op, inputs);
    return {};
  }

  Graph join_kernels(const Graph& graph) const override { return join_depthwise(gpu_.hardware(), graph); }

  LoopSockets loop_sockets(const Primitive& primitive) const override {
    if (const auto* lowered = as<Lowered>(primitive)) return lowered->sockets;
    if (const auto* loop = as<Fused>(primitive)) return {.outputs = loop->reduces() ? int(loop->outputs.size()) : 0};
    return {.outputs = as<Reduce>(primitive) || as<Resample>(primitive) || as<MaxPoolGrad>(primitive) ||
                       as<AffineWarp>(primitive) || as<RandomUniform>(primitive)};
  }

  bool has_kernel(const Primitive& primitive, const Specs& inputs) const override {
    return plan_for(primitive, inputs) != nullptr;
  }

  std::unique_ptr<Executable> load(const Program& program) override {
    return make_executable(gpu_, program, [&](const Step& step) {
      refuse_float64(step.input_specs);
      refuse_float64(step.output_specs);
      return plan_for(*step.primitive, step.input_specs)(planner_, step);
    });
  }

  void synchronize() override { gpu_.synchronize(); }

  std::string description() const override {
    return fmt::format("{} (sm_{})", gpu_.hardware().name, gpu_.hardware().architecture);
  }
  bool has_fast_bfloat16() const override { return gpu_.hardware().architecture >= 80; }
  bool runs_steps_in_parallel() const override { return true; }

  std::string kernel_choices() const override {
    const std::scoped_lock lock(gpu_.mutex);
    return planner_.tuner.choices();
  }
  void restore_kernel_choices(const std::string& choices) override {
    const std::scoped_lock lock(gpu_.mutex);
    planner_.tuner.restore(choices);
  }

 private:
  Planner& planner_;
  Gpu& gpu_;
};

}  // namespace

Tensors Lowered::of(const Primitive& original, const Tensors& original_inputs, const Tensors& inputs, Specs outputs,
                    Plan plan, LoopSockets sockets) {
  auto lowered = std::make_shared<Lowered>();
  lowered->label = original.name();
  lowered->settings = original.attributes();
  lowered->outputs = std::move(outputs);
  lowered->cost = original.multiply_adds(specs_of(original_inputs));
  lowered->sockets = sockets;
  lowered->plan = std::move(plan);
  return apply_all(lowered, inputs);
}

int device_count() {
  static const int count = [] {
    Symbols symbols;
    try {
      symbols = open_library(Driver::kFileName);
      return count_gpus(Driver(symbols));
    } catch (const Error& error) {
      if (symbols) fmt::print(stderr, "warning: no GPU can be used: {}\n", error.what());
      return 0;
    }
  }();
  return count;
}

std::unique_ptr<Backend> make_backend(int index) { return make_backend(index, Platform::from_environment()); }

std::unique_ptr<Backend> make_backend(int index, const Platform& platform) {
  struct Session {
    Gpu gpu;
    Planner planner{gpu};
  };
  // Never destroyed: tensors may outlive the backend, and at exit NVIDIA's libraries may have shut down first.
  static auto& sessions = *new std::vector<Session*>;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  return std::make_unique<CudaBackend>(sessions.emplace_back(new Session{{index, platform}})->planner);
}

}  // namespace fovea::cuda
