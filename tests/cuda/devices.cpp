#include "tests/cuda/devices.h"

#include <algorithm>
#include <set>

#include "fovea/cuda/backend.h"

namespace fovea::testing {
namespace {

class SpreadExecutable final : public Executable {
 public:
  SpreadExecutable(Backend& backend, Program program) {
    for (const Step& step : program.steps) {
      for (const auto* places : {&step.inputs, &step.outputs}) {
        for (const Place& place : *places) bound_ = std::max(bound_, place.buffer + 1);
      }
    }
    std::map<size_t, Place> moved;  // by offset in the arena
    for (Step& step : program.steps) {
      const std::vector<Place> read = step.inputs;
      for (size_t i = 0; i < read.size(); ++i) {
        if (read[i].buffer == 0 && step.input_specs[i].bytes() > 0) step.inputs[i] = moved.at(read[i].offset);
      }
      for (size_t i = 0; i < step.outputs.size(); ++i) {
        Place& place = step.outputs[i];
        const size_t bytes = step.output_specs[i].bytes();
        if (place.buffer != 0 || bytes == 0) continue;
        const auto taken_over = std::find(read.begin(), read.end(), place);
        if (taken_over == read.end() || step.input_specs[taken_over - read.begin()].bytes() != bytes) {
          moved[place.offset] = {bound_ + static_cast<int>(own_.size())};
          own_.push_back(backend.allocate(bytes));
        }
        place = moved[place.offset];
      }
    }
    executable_ = backend.load(program);
  }

  void run(std::span<void* const> buffers) override { executable_->run(with_own(buffers)); }
  std::vector<double> time_steps(std::span<void* const> buffers) override {
    return executable_->time_steps(with_own(buffers));
  }
  size_t workspace_bytes() const override { return executable_->workspace_bytes(); }

 private:
  std::vector<void*> with_own(std::span<void* const> buffers) const {
    std::vector<void*> all(buffers.begin(), buffers.begin() + bound_);
    for (const auto& buffer : own_) all.push_back(buffer->data());
    return all;
  }

  int bound_ = 1;
  std::vector<std::shared_ptr<Buffer>> own_;
  std::unique_ptr<Executable> executable_;
};

struct SpreadingBackend final : Backend {
  explicit SpreadingBackend(std::unique_ptr<Backend> wrapped) : inner(std::move(wrapped)) {}

  std::unique_ptr<Executable> load(const Program& program) override {
    return std::make_unique<SpreadExecutable>(*inner, program);
  }

  std::shared_ptr<Buffer> allocate(size_t bytes) override { return inner->allocate(bytes); }
  Tensors lower(const Primitive& primitive, const Tensors& inputs) const override {
    return inner->lower(primitive, inputs);
  }
  Graph join_kernels(const Graph& graph) const override { return inner->join_kernels(graph); }
  Graph join_loops(const Graph& graph) const override { return inner->join_loops(graph); }
  LoopSockets loop_sockets(const Primitive& primitive) const override { return inner->loop_sockets(primitive); }
  bool has_kernel(const Primitive& primitive, const Specs& inputs) const override {
    return inner->has_kernel(primitive, inputs);
  }
  void synchronize() override { inner->synchronize(); }
  std::string description() const override { return inner->description(); }
  bool has_fast_bfloat16() const override { return inner->has_fast_bfloat16(); }
  size_t reuse_delay_bytes() const override { return inner->reuse_delay_bytes(); }
  std::string kernel_choices() const override { return inner->kernel_choices(); }
  void restore_kernel_choices(const std::string& choices) override { inner->restore_kernel_choices(choices); }

  std::unique_ptr<Backend> inner;
};

Device unused_device(SimulatedGpu kind) {
  static int used = 0;
  return Device::cuda(kind + used++);
}

}  // namespace

Device simulate(SimulatedGpu kind, const cuda::Platform& platform) {
  const Device device = unused_device(kind);
  install_backend(device, cuda::make_backend(device.index, platform));
  return device;
}

Device simulate_with_guards(SimulatedGpu kind, const cuda::Platform& platform) {
  const Device device = unused_device(kind);
  install_backend(device, std::make_unique<SpreadingBackend>(cuda::make_backend(device.index, platform)));
  return device;
}

cuda::Platform with_reference_kernels(cuda::Platform platform) {
  platform.reference_kernels = true;
  return platform;
}

std::string names_of_steps(const Program& program) {
  std::string names;
  for (const Step& step : program.steps) names += (names.empty() ? "" : " ") + step.primitive->name();
  return names;
}

// Starting NVRTC takes as long as a small kernel, so own kernels go many to a source.
void check_kernels_compile(int architecture) {
  constexpr size_t kMostTogether = 24;
  const DiskCache compiled(FOVEA_KERNEL_CACHE "/nvrtc");
  std::set<std::string> keys;
  std::vector<cuda::Kernel> sources;
  for (const cuda::Kernel& kernel : take_kernels_seen()) {
    std::string key = cuda::compilation_key(kernel, architecture);
    if (compiled.get(key) || !keys.insert(std::move(key)).second) continue;
    if (keys.size() % kMostTogether == 1 || kernel.family.empty() || sources.back().family.empty()) {
      sources.push_back(kernel);
    } else {
      sources.back().source += kernel.source;
    }
  }
  if (sources.empty()) return;
  const std::vector<std::string> images = cuda::compile_with_nvrtc(sources, architecture);
  for (size_t i = 0; i < sources.size(); ++i) REQUIRE(images[i].find(sources[i].entry) != std::string::npos);
  for (const std::string& key : keys) compiled.put(key, "compiles");
}

}  // namespace fovea::testing
