#include "fovea/cuda/backend.h"

#include <cstdio>
#include <list>

#include "fovea/cuda/families.h"

namespace fovea::cuda {
namespace {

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
    return lower_by_table(gpu_.hardware(), primitive, inputs);
  }

  Graph join_kernels(const Graph& graph) const override { return join_depthwise(gpu_.hardware(), graph); }

  Graph join_loops(const Graph& graph) const override { return attach_loops(batch_weight_grads(batch_loops(graph))); }
  LoopSockets loop_sockets(const Primitive& primitive) const override { return sockets_of(primitive); }

  bool has_kernel(const Primitive& primitive, const Specs& inputs) const override {
    return find_plan(primitive, inputs) != nullptr;
  }

  std::unique_ptr<Executable> load(const Program& program) override {
    for (const Step& step : program.steps) refuse_float64(chained(step.input_specs, step.output_specs));
    return make_executable(planner_, program);
  }

  void synchronize() override { gpu_.synchronize(); }

  std::string description() const override {
    return fmt::format("{} (sm_{})", gpu_.hardware().name, gpu_.hardware().architecture);
  }
  bool has_fast_bfloat16() const override { return gpu_.hardware().architecture >= 80; }
  // At most this much more memory is needed. Steps larger than that fill the GPU alone.
  size_t reuse_delay_bytes() const override { return size_t{128} << 20; }

  void check_usable() override {
    const std::scoped_lock lock(gpu_.mutex);
    gpu_.driver();  // the libraries work on the calling thread's GPU
    if (!gpu_.platform.reference_kernels) {
      planner_.cublas();
      planner_.cudnn();
    }
    // The first loads the compiler. The second shows that it knows this GPU, and that the driver takes its code.
    gpu_.platform.compile({}, gpu_.hardware().architecture);
    gpu_.load({Kernel{"do_nothing", "extern \"C\" __global__ void do_nothing(void*) {}"}});
  }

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
  static auto& planners = *new std::list<Planner>;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  return std::make_unique<CudaBackend>(planners.emplace_back(index, platform));
}

}  // namespace fovea::cuda
