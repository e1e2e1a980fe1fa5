#include "fovea/cuda/staging.h"

#include <algorithm>
#include <cstring>

namespace fovea::cuda {

Staging::Staging(const Driver& driver, CUstream stream) : driver_(driver), stream_(stream) {
  void* memory = nullptr;
  driver.cuMemHostAlloc(&memory, kSlots * kSlotBytes, 0);
  for (size_t i = 0; i < kSlots; ++i) {
    slots_[i].memory = static_cast<char*>(memory) + i * kSlotBytes;
    driver.cuEventCreate(&slots_[i].copied, CU_EVENT_DISABLE_TIMING);
  }
}

void Staging::upload(CUdeviceptr target, const char* host, size_t bytes) {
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

// The GPU fills the next slots while the host empties one. Uploads that still need a slot are earlier in the stream.
void Staging::download(char* host, CUdeviceptr source, size_t bytes) {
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

}  // namespace fovea::cuda
