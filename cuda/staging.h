#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>

#include "fovea/cuda/driver.h"

namespace fovea::cuda {

// Copies between a GPU and the host's ordinary memory, through a ring of page-locked slots. Given ordinary memory, the
// driver may first wait for all that is queued, and the GPU then idles until the host has queued more.
// The GPU must be the calling thread's. Like the GPU's context, the slots last until the process ends.
class Staging {
 public:
  static constexpr size_t kSlotBytes = 1 << 20, kSlots = 32;

  Staging(const Driver& driver, CUstream stream) : driver_(driver), stream_(stream) {
    void* memory = nullptr;
    driver.cuMemHostAlloc(&memory, kSlots * kSlotBytes, 0);
    for (size_t i = 0; i < kSlots; ++i) {
      slots_[i].memory = static_cast<char*>(memory) + i * kSlotBytes;
      driver.cuEventCreate(&slots_[i].copied, CU_EVENT_DISABLE_TIMING);
    }
  }

  // Waits only for the earlier copies whose slots it reuses, which bounds how far the host runs ahead.
  void upload(CUdeviceptr target, const char* host, size_t bytes) {
    const std::scoped_lock lock(mutex_);
    for (size_t at = 0; at < bytes; at += kSlotBytes) {
      const Slot& slot = slots_[uploads_++ % kSlots];
      const size_t count = std::min(kSlotBytes, bytes - at);
      driver_.cuEventSynchronize(slot.copied);  // at once, if it was never recorded
      std::memcpy(slot.memory, host + at, count);
      driver_.cuMemcpyHtoDAsync(target + at, slot.memory, count, stream_);
      driver_.cuEventRecordWithFlags(slot.copied, stream_, CU_EVENT_RECORD_DEFAULT);
    }
  }

  // Waits for all that was queued before it, such as uploads that still need a slot. The GPU fills the next slots while
  // the host empties one.
  void download(char* host, CUdeviceptr source, size_t bytes) {
    constexpr size_t kAhead = 4 * kSlotBytes;
    const std::scoped_lock lock(mutex_);
    const auto slot_for = [&](size_t offset) { return slots_[offset % kAhead / kSlotBytes]; };
    for (size_t at = 0, queued = 0; at < bytes; at += kSlotBytes) {
      for (; queued < std::min(bytes, at + kAhead); queued += kSlotBytes) {
        const Slot slot = slot_for(queued);
        driver_.cuMemcpyDtoHAsync(slot.memory, source + queued, std::min(kSlotBytes, bytes - queued), stream_);
        driver_.cuEventRecordWithFlags(slot.copied, stream_, CU_EVENT_RECORD_DEFAULT);
      }
      driver_.cuEventSynchronize(slot_for(at).copied);
      std::memcpy(host + at, slot_for(at).memory, std::min(kSlotBytes, bytes - at));
    }
  }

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
