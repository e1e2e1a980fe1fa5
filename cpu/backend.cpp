#include "fovea/cpu/backend.h"

#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>

#include "fovea/cpu/kernels.h"
#include "fovea/cpu/parallel.h"
#include "fovea/cpu/processor_check.h"
#include "fovea/cpu/simd.h"

namespace fovea::cpu {

#define FOVEA_QUOTE(text) #text
#define FOVEA_EXPANSION(name, macro) FOVEA_QUOTE(macro),
const char* const kExtensionMacros[] = {FOVEA_EXTENSIONS(FOVEA_EXPANSION)};

namespace {

void copy_bytes(void* to, const void* from, size_t bytes) {
  parallel_ranges(ceil_div(bytes, 4096), 256, [&](Range pages) {
    const size_t first = pages.begin * 4096;
    std::memcpy(static_cast<char*>(to) + first, static_cast<const char*>(from) + first,
                std::min<size_t>(pages.end * 4096, bytes) - first);
  });
}

class HostBuffer final : public Buffer {
 public:
  explicit HostBuffer(size_t bytes) : HostBuffer(bytes, bytes >= kHugePage ? kHugePage : 64) {}
  ~HostBuffer() override { std::free(block_); }

  void write(const void* host) override { copy_bytes(data(), host, bytes()); }
  void read(void* host, size_t offset, size_t count) const override {
    copy_bytes(host, static_cast<const char*>(data()) + offset, count);
  }
  void copy_from(const Buffer& source) override { write(source.data()); }

 private:
  static constexpr size_t kHugePage = 2 << 20;

  static void* reserve(size_t bytes) {
    // The kernel would promise more than there is, and kill the process later.
    static const size_t memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    void* block = bytes < memory ? std::malloc(bytes) : nullptr;
    if (!block) throw OutOfMemory(Device::cpu(), bytes, sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE));
    return block;
  }

  // Aligning by hand is several times faster than aligned_alloc, which matters for small tensors.
  HostBuffer(size_t bytes, size_t alignment) : HostBuffer(reserve(bytes + alignment), bytes, alignment) {}
  HostBuffer(void* block, size_t bytes, size_t alignment)
      : Buffer(static_cast<char*>(block) + (-reinterpret_cast<uintptr_t>(block) & (alignment - 1)), bytes),
        block_(block) {
    if (alignment == kHugePage) madvise(data(), bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  }

  void* block_;
};

class LoweredKernel final : public Primitive {
 public:
  LoweredKernel(std::string name, std::string attributes, const TensorSpec& output, int64_t multiply_adds,
                CpuKernel kernel)
      : name_(std::move(name)),
        attributes_(std::move(attributes)),
        output_(output),
        multiply_adds_(multiply_adds),
        kernel_(std::move(kernel)) {}

  std::string name() const override { return name_; }
  std::optional<std::string> attributes() const override { return attributes_; }
  Specs infer(const Specs& /*inputs*/) const override { return {output_}; }
  CpuKernel cpu_kernel(const Specs& /*inputs*/) const override { return kernel_; }
  int64_t multiply_adds(const Specs& /*inputs*/) const override { return multiply_adds_; }

 private:
  std::string name_, attributes_;
  TensorSpec output_;
  int64_t multiply_adds_;
  CpuKernel kernel_;
};

// Eigen's products serve float64, and everything if FOVEA_CPU_KERNELS is "eigen".
bool uses_eigen(const Specs& inputs) {
  const char* setting = std::getenv("FOVEA_CPU_KERNELS");
  const std::string_view choice = setting ? setting : "";
  if (!choice.empty() && choice != "eigen") fail("FOVEA_CPU_KERNELS is '{}'; it may be 'eigen' or unset", choice);
  return !choice.empty() || inputs[0].dtype == DType::float64;
}

template <typename... Ps, typename Make>
CpuKernel first_match(const Primitive& primitive, const Make& make) {
  CpuKernel found;
  static_cast<void>(
      ((dynamic_cast<const Ps*>(&primitive) && (found = make(static_cast<const Ps&>(primitive)))) || ...));
  return found;
}

CpuKernel find_kernel(const Primitive& primitive, const Specs& inputs) {
  const auto tuned = [&](const auto& match) { return kernel(match, inputs); };
  if (CpuKernel own = primitive.cpu_kernel(inputs)) return own;
  if (CpuKernel found = first_match<Fused, Copy, Concat, RandomUniform, MaxPool, MaxPoolGrad, Resample, AffineWarp>(
          primitive, tuned)) {
    return found;
  }
  if (inputs.empty()) return nullptr;
  if (uses_eigen(inputs)) {
    return first_match<Matmul, ImageConvolution, ConvolutionWeightGrad>(
        primitive, [&](const auto& match) { return eigen_kernel(match, inputs); });
  }
  return first_match<LayerNorm, LayerNormGrad, Moments, Attention, AttentionGrad, Matmul, ConvolutionWeightGrad>(
      primitive, tuned);
}

// Gives float32 operands to a product that has no bfloat16 kernel.
Tensors widened(Tensors inputs) {
  for (Tensor& input : inputs) input = widen(input);
  return inputs;
}

Tensors lower_convolution(const ImageConvolution& convolution, Tensors inputs) {
  const DType dtype = inputs[0].dtype();
  const bool plain = uses_eigen(specs_of(inputs));
  if (!plain && convolution.geometry.is_depthwise()) return {lower_depthwise(convolution, std::move(inputs))};
  if (dtype == DType::bfloat16 && (plain || !kHasBFloat16Products)) {
    inputs[1] = cast(inputs[1], dtype);
    return {cast(apply_one(convolution.with(convolution.epilogue), widened(inputs)), dtype)};
  }
  if (plain) return convolution.definition(inputs);
  // GELU needs more registers than a product has to spare.
  if (Epilogue rest = convolution.epilogue; std::exchange(rest.activation, Activation::none) == Activation::gelu) {
    return {fovea::gelu(apply_one(convolution.with(rest), inputs))};
  }
  return {lower_dense(convolution, std::move(inputs))};
}

Tensors lower_weight_grad(const ConvolutionWeightGrad& weight_grad, const Tensors& inputs) {
  const bool plain = uses_eigen(specs_of(inputs));
  if (!plain && weight_grad.geometry.is_depthwise()) return {lower_depthwise(weight_grad, inputs)};
  const bool widens = inputs[0].dtype() == DType::bfloat16 && (plain || !kHasBFloat16Products);
  if (!widens && weight_grad.dtype != DType::bfloat16) return {};
  return {cast(apply<ConvolutionWeightGrad>(widens ? widened(inputs) : inputs, weight_grad.geometry, DType::float32),
               weight_grad.dtype)};
}

class HostExecutable final : public Executable {
 public:
  explicit HostExecutable(const Program& program) {
    for (const Step& step : program.steps) {
      calls_.push_back(
          {find_kernel(*step.primitive, step.input_specs), places_.size(), step.inputs.size(), step.outputs.size()});
      places_.insert(places_.end(), step.inputs.begin(), step.inputs.end());
      places_.insert(places_.end(), step.outputs.begin(), step.outputs.end());
    }
    addresses_.resize(places_.size());
  }

  void run(std::span<void* const> buffers) override {
    bind(buffers);
    for (const Call& call : calls_) make(call);
  }

  std::vector<double> time_steps(std::span<void* const> buffers) override {
    bind(buffers);
    std::vector<double> seconds;
    for (const Call& call : calls_) {
      const auto start = std::chrono::steady_clock::now();
      make(call);
      seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    return seconds;
  }

  size_t workspace_bytes() const override { return Scratch::total_bytes(); }

 private:
  struct Call {
    CpuKernel kernel;
    size_t first_place, inputs, outputs;
  };

  void bind(std::span<void* const> buffers) {
    for (size_t i = 0; i < places_.size(); ++i) {
      addresses_[i] = static_cast<char*>(buffers[places_[i].buffer]) + places_[i].offset;
    }
  }

  void make(const Call& call) const {
    void* const* first = addresses_.data() + call.first_place;
    call.kernel({{first, call.inputs}, {first + call.inputs, call.outputs}});
  }

  std::vector<Call> calls_;
  std::vector<Place> places_;
  std::vector<void*> addresses_;
};

class HostBackend final : public Backend {
 public:
  std::shared_ptr<Buffer> allocate(size_t bytes) override { return std::make_shared<HostBuffer>(bytes); }

  Tensors lower(const Primitive& primitive, const Tensors& inputs) const override {
    if (const auto* convolution = dynamic_cast<const ImageConvolution*>(&primitive)) {
      return lower_convolution(*convolution, inputs);
    }
    if (const auto* weight_grad = dynamic_cast<const ConvolutionWeightGrad*>(&primitive)) {
      return lower_weight_grad(*weight_grad, inputs);
    }
    if (const auto* product = dynamic_cast<const Matmul*>(&primitive);
        product && inputs[0].dtype() == DType::bfloat16) {
      return {cast(apply<Matmul>(widened(inputs), product->options), DType::bfloat16)};
    }
    return {};
  }

  bool has_kernel(const Primitive& primitive, const Specs& inputs) const override {
    return find_kernel(primitive, inputs) != nullptr;
  }

  std::unique_ptr<Executable> load(const Program& program) override {
    return std::make_unique<HostExecutable>(program);
  }
  void synchronize() override {}

  std::string description() const override {
    return fmt::format("CPU, {} thread{}, {}-bit vectors", thread_count(), thread_count() == 1 ? "" : "s",
                       8 * kVectorBytes);
  }
  bool has_fast_bfloat16() const override { return kHasBFloat16Products; }
};

}  // namespace

CpuKernel kernel(const Copy& /*copy*/, const Specs& inputs) {
  return [bytes = inputs[0].bytes()](const KernelArgs& args) { copy_bytes(args.outputs[0], args.inputs[0], bytes); };
}

Tensor apply_kernel(std::string name, std::string attributes, const Tensors& inputs, const TensorSpec& output,
                    int64_t multiply_adds, CpuKernel kernel) {
  return apply<LoweredKernel>(inputs, std::move(name), std::move(attributes), output, multiply_adds, std::move(kernel));
}

std::unique_ptr<Backend> make_backend() {
  check_processor();  // naming it also makes the linker keep it
  return std::make_unique<HostBackend>();
}

}  // namespace fovea::cpu
