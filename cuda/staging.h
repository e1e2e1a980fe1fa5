#pragma once

#include <array>
#include <mutex>

#include "fovea/cuda/driver.h"

namespace fovea::cuda {

// Copies between a GPU and the host's ordinary memory, through a ring of page-locked slots. Given ordinary memory, the
// driver may first wait for all that is queued, and the GPU then idles until the host has queued more.
// The GPU must be the calling thread's. Like the GPU's context, the slots last until the process ends.
class Staging {
 public:
  static constexpr size_t kSlotBytes = 1 << 20, kSlots = 32;

  Staging(const Driver& driver, CUstream stream);

  // Waits only for the earlier copies whose slots it reuses, which bounds how far the host runs ahead.
  void upload(CUdeviceptr target, const char* host, size_t bytes);
  // Waits for all that was queued before it.
  void download(char* host, CUdeviceptr source, size_t bytes);

 private:
  struct Slot {
    void* memory;
    CUevent copied;  // follows its latest copy
  };

  const Driver& driver_;
  CUstream stream_;
  std::mutex mutex_;
  std::array<Slot, kSlots> slots_{};
  size_t uploads_ = 0;
};

}  // namespace fovea::cuda
