#include "fovea/cuda/gpu.h"

#include "fovea/compiler/backend.h"

namespace fovea::cuda {

class Gpu::Memory final : public Buffer {
 public:
  Memory(Gpu& gpu, size_t bytes) : Buffer(gpu.reserve(bytes), bytes), gpu_(gpu) {}
  ~Memory() override { release(); }

  void write(const void* host) override {
    if (!data_) {
      std::memcpy(on_host_.data(), host, bytes());
    } else {
      staging().upload(device_pointer(data_), static_cast<const char*>(host), bytes());
    }
  }

  void read(void* host, size_t offset, size_t count) const override {
    if (!data_) {
      std::memcpy(host, on_host_.data() + offset, count);
    } else {
      staging().download(static_cast<char*>(host), device_pointer(data_) + offset, count);
      gpu_.index_faults_->report();
    }
  }

  void copy_from(const Buffer& source) override {
    if (bytes() == 0) return;
    if (!data_) return source.read(on_host_.data(), 0, bytes());
    if (!source.data()) return write(static_cast<const Memory&>(source).on_host_.data());
    gpu_.driver().cuMemcpyDtoDAsync(device_pointer(data_), device_pointer(source.data()), bytes(), gpu_.stream());
  }

  void note_read_by_every_call() override { stays_ = true; }

  // Master weights need no room on the GPU once they are folded or cast.
  void set_aside() override {
    constexpr size_t kWorthMoving = 64 << 10;
    if (!data_ || stays_ || bytes() < kWorthMoving) return;
    on_host_.resize(bytes());
    read(on_host_.data(), 0, bytes());
    release();
  }

  void discard() override { release(); }

  void bring_back() override {
    if (data_) return;
    data_ = gpu_.reserve(bytes());
    if (!on_host_.empty()) write(on_host_.data());
    on_host_ = std::vector<char>();
  }

 private:
  Staging& staging() const {
    gpu_.driver();  // the copies work on the calling thread's GPU
    return *gpu_.staging_;
  }

  void release() {
    if (!data_) return;
    gpu_.driver_.cuCtxSetCurrent.unchecked(gpu_.context_);
    gpu_.driver_.cuMemFreeAsync.unchecked(device_pointer(std::exchange(data_, nullptr)), gpu_.stream());
  }

  Gpu& gpu_;
  std::vector<char> on_host_;
  bool stays_ = false;
};

Platform Platform::from_environment() {
  const std::filesystem::path caches = user_cache_folder();
  return {.cache_folder = caches.empty() ? caches : caches / "fovea/cuda",
          .reference_kernels = environment_choice("FOVEA_CUDA_KERNELS", {"libraries", "reference"}) == 1,
          .replay = static_cast<Replay>(environment_choice("FOVEA_CUDA_REPLAY", {"branches", "chain", "steps"}))};
}

int count_gpus(const Driver& driver) {
  int version = 0;
  driver.cuDriverGetVersion(&version);
  if (version / 1000 < CUDA_VERSION / 1000) {
    fail("the NVIDIA driver supports CUDA {}, but this build needs {}", version / 1000, CUDA_VERSION / 1000);
  }
  const CUresult status = driver.cuInit.unchecked(0);
  if (status == CUDA_ERROR_NO_DEVICE) return 0;
  driver.check(status, "cuInit");
  int count = 0;
  driver.cuDeviceGetCount(&count);
  return count;
}

Gpu::Gpu(int index, Platform settings)
    : platform(std::move(settings)),
      cache(platform.cache_folder),
      device_(Device::cuda(index)),
      driver_(platform.open(Driver::kFileName)) {
  const int count = count_gpus(driver_);
  if (index < 0 || index >= count) fail("there is no {}: the driver offers {} GPUs, numbered from 0", device_, count);
  CUdevice handle = 0;
  driver_.cuDeviceGet(&handle, index);
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    driver_.cuDeviceGetAttribute(&value, which, handle);
    return value;
  };
  std::array<char, 256> name{};
  driver_.cuDeviceGetName(name.data(), name.size(), handle);
  hardware_ = {.name = name.data(),
               .architecture = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
                               attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
               .multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
               .shared_bytes = size_t(attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN))};
  if (hardware_.architecture < 75) {
    fail("the {} is sm_{}, and Fovea needs sm_75 or later", hardware_.name, hardware_.architecture);
  }

  driver_.cuDevicePrimaryCtxRetain(&context_, handle);
  driver().cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING);
  driver_.cuStreamCreate(&capturing_stream_, CU_STREAM_NON_BLOCKING);
  staging_.emplace(driver_, stream_);
  index_faults_.emplace(driver_);
  // By default the pool gives its spare memory back at every wait, and has to map it again.
  cuuint64_t kept_bytes = UINT64_MAX;
  driver_.cuDeviceGetDefaultMemPool(&pool_, handle);
  driver_.cuMemPoolSetAttribute(pool_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept_bytes);
}

const Driver& Gpu::driver() const {
  driver_.cuCtxSetCurrent(context_);
  return driver_;
}

void Gpu::synchronize() {
  wait();
  index_faults_->report();
}

std::shared_ptr<Buffer> Gpu::allocate(size_t bytes) { return std::make_shared<Memory>(*this, bytes); }

void* Gpu::reserve(size_t bytes) {
  CUdeviceptr address = 0;
  const auto attempt = [&] {
    return driver().cuMemAllocAsync.unchecked(&address, std::max<size_t>(bytes, 1), stream_);
  };
  CUresult status = attempt();
  if (status == CUDA_ERROR_OUT_OF_MEMORY) {
    wait();
    driver_.cuMemPoolTrimTo(pool_, 0);
    status = attempt();
  }
  if (status == CUDA_ERROR_OUT_OF_MEMORY) {
    size_t available = 0, total = 0;
    driver_.cuMemPoolTrimTo(pool_, 0);
    driver_.cuMemGetInfo(&available, &total);
    throw OutOfMemory(device_, bytes, available);
  }
  driver_.check(status, "cuMemAllocAsync");
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr): the driver's pointers are integers
}

void Gpu::load(const std::set<Kernel>& kernels) {
  std::vector<Kernel> uncompiled;
  for (const Kernel& kernel : kernels) {
    if (loaded_.contains(kernel)) continue;
    if (const auto image = cache.get(compilation_key(kernel, hardware_.architecture))) {
      load_image(kernel, *image);
    } else {
      uncompiled.push_back(kernel);
    }
  }
  if (uncompiled.empty()) return;
  const std::vector<std::string> images = platform.compile(uncompiled, hardware_.architecture);
  for (size_t i = 0; i < images.size(); ++i) {
    cache.put(compilation_key(uncompiled[i], hardware_.architecture), images[i]);
    load_image(uncompiled[i], images[i]);
  }
}

// Even a small amount is asked for, since static shared memory counts against the 48 KB that a kernel has unasked. The
// limit only rises, since steps of any program may share the function.
CUfunction Gpu::function(const Kernel& kernel, size_t shared_bytes) {
  Loaded& loaded = loaded_.at(kernel);
  if (shared_bytes > loaded.allowed_shared_bytes) {
    driver().cuFuncSetAttribute(loaded.function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes);
    loaded.allowed_shared_bytes = shared_bytes;
  }
  return loaded.function;
}

void Gpu::load_image(const Kernel& kernel, const std::string& image) {
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  driver().cuModuleLoadData(&module, image.data());
  const CUresult status = driver_.cuModuleGetFunction.unchecked(&function, module, kernel.entry.c_str());
  if (status == CUDA_ERROR_NOT_FOUND) fail("the CUDA source defines no extern \"C\" __global__ {}", kernel.entry);
  driver_.check(status, "cuModuleGetFunction");
  loaded_[kernel] = {function};
}

}  // namespace fovea::cuda
