#include "fovea/runtime/runtime.h"

#include <mutex>
#include <numeric>

#include "fovea/base/settings.h"
#include "fovea/base/text.h"
#include "fovea/cpu/backend.h"

#ifdef FOVEA_WITH_CUDA
#include "fovea/cuda/backend.h"
#endif

namespace fovea {
namespace {

// Backends are never destroyed, since tensors in static storage may outlive any object here.
struct Backends {
  std::unique_ptr<Backend> cpu = cpu::make_backend();
  std::mutex mutex;
  std::map<int, std::unique_ptr<Backend>> cuda;
};

Backends& backends() {
  static auto* const all = new Backends;
  return *all;
}

}  // namespace

#ifdef FOVEA_WITH_CUDA
int cuda_device_count() { return cuda::device_count(); }

static std::unique_ptr<Backend> open_cuda_device(int index) {
  if (cuda_device_count() == 0) fail("cuda:{} is not there: no NVIDIA GPU with a working driver was found", index);
  return cuda::make_backend(index);
}
#else
int cuda_device_count() { return 0; }

static std::unique_ptr<Backend> open_cuda_device(int index) {
  fail("cuda:{} is not there: this build has no CUDA; install the toolkit and cuDNN, and build again", index);
}
#endif

Backend& backend_for(Device device) {
  Backends& all = backends();
  if (device.is_cpu()) return *all.cpu;
  const std::lock_guard lock(all.mutex);
  std::unique_ptr<Backend>& backend = all.cuda[device.index];
  if (!backend) backend = open_cuda_device(device.index);
  return *backend;
}

void install_backend(Device device, std::unique_ptr<Backend> backend) {
  Backends& all = backends();
  const std::lock_guard lock(all.mutex);
  (device.is_cpu() ? all.cpu : all.cuda[device.index]) = std::move(backend);
}

std::shared_ptr<Buffer> allocate(Device device, size_t bytes) { return backend_for(device).allocate(bytes); }

Device first_working(const std::vector<int>& gpus) {
  for (const int index : gpus) {
    try {
      backend_for(Device::cuda(index)).check_usable();
      return Device::cuda(index);
    } catch (const Error& error) {
      fmt::print(stderr, "warning: cuda:{} is not used: {}\n", index, error.what());
    }
  }
  return Device::cpu();
}

Device choose_device(std::string_view name, std::optional<int> own_gpu) {
  if (name == "cpu") return Device::cpu();
  if (name == "auto") {
    std::vector<int> gpus(own_gpu ? 1 : cuda_device_count());
    std::iota(gpus.begin(), gpus.end(), own_gpu.value_or(0));
    return first_working(gpus);
  }
  std::optional<int> index = name.starts_with("cuda:") ? parse_integer<int>(name.substr(5)) : std::nullopt;
  if (name == "cuda") index = own_gpu.value_or(0);
  if (!index) fail<UsageError>("'{}' is no device: use auto, cpu, cuda or cuda:N", name);
  backend_for(Device::cuda(*index)).check_usable();
  return Device::cuda(*index);
}

DType choose_precision(std::string_view name, Device device) {
  if (name != "auto" && name != "fp32" && name != "bf16") fail("'{}' is no precision: use auto, fp32 or bf16", name);
  const bool is_bfloat16 = name == "bf16" || (name == "auto" && backend_for(device).has_fast_bfloat16());
  return is_bfloat16 ? DType::bfloat16 : DType::float32;
}

void synchronize(Device device) { backend_for(device).synchronize(); }

}  // namespace fovea
