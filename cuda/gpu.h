#pragma once

#include <set>

#include "fovea/base/disk_cache.h"
#include "fovea/cuda/driver.h"
#include "fovea/cuda/index_faults.h"
#include "fovea/cuda/kernel.h"
#include "fovea/cuda/staging.h"
#include "fovea/tensor/buffer.h"

namespace fovea::cuda {

// Where NVIDIA's software comes from, and how it is used. Tests put a simulation in its place.
struct Platform {
  enum class Replay {
    branches,  // one graph, in which independent steps run side by side
    chain,     // one graph, a step at a time
    steps,     // no graph, and a wait after each step, so that a fault names its step
  };

  // The real one, with the switches FOVEA_CUDA_KERNELS and FOVEA_CUDA_REPLAY.
  static Platform from_environment();

  std::function<Symbols(const std::string& file_name)> open = open_library;
  std::function<std::vector<std::string>(std::span<const Kernel>, int architecture)> compile = compile_with_nvrtc;
  std::filesystem::path cache_folder;
  bool reference_kernels = false;  // in place of cuBLASLt and cuDNN
  Replay replay = Replay::branches;
};

// The properties of a GPU on which the choice and layout of kernels depend.
struct Hardware {
  std::string name;
  int architecture;  // 90 for sm_90
  int multiprocessors;
  size_t shared_bytes;  // the most that a block can have
};

// One GPU: its context, the stream that orders all its work, its memory and its loaded kernels.
class Gpu {
 public:
  Gpu(int index, Platform settings);

  // Makes this GPU the calling thread's.
  const Driver& driver() const;
  const Hardware& hardware() const { return hardware_; }
  CUstream stream() const { return stream_; }
  // Both wait for all queued work. The second also fails if that has met an index out of range.
  void wait() const { driver().cuStreamSynchronize(stream_); }
  void synchronize();

  // Neither this nor freeing waits for the GPU.
  std::shared_ptr<Buffer> allocate(size_t bytes);
  IndexFaults& index_faults() { return *index_faults_; }

  // Compiles those that are neither loaded nor in the disk cache.
  void load(const std::set<Kernel>& kernels);
  // A loaded kernel, which may from now on be launched with this much dynamic shared memory.
  CUfunction function(const Kernel& kernel, size_t shared_bytes);

  const Platform platform;
  const DiskCache cache;

  // Held while work is planned, queued or captured: those share the libraries' handles and the capturing stream.
  std::mutex mutex;
  // Other threads may copy on `stream()` while a graph is captured.
  CUstream capturing_stream() const { return capturing_stream_; }

 private:
  class Memory;
  struct Loaded {
    CUfunction function;
    size_t allowed_shared_bytes = 0;
  };

  void* reserve(size_t bytes);
  void load_image(const Kernel& kernel, const std::string& image);

  Device device_;
  Driver driver_;
  CUcontext context_ = nullptr;
  CUmemoryPool pool_ = nullptr;
  CUstream stream_ = nullptr, capturing_stream_ = nullptr;
  Hardware hardware_;
  std::optional<Staging> staging_;
  std::optional<IndexFaults> index_faults_;
  std::map<Kernel, Loaded> loaded_;
};

// How many GPUs the driver offers. Fails if it cannot start, or is too old for this build's kernels.
int count_gpus(const Driver& driver);

}  // namespace fovea::cuda
