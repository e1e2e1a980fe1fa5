#pragma once

#include <mutex>

#include "fovea/cuda/driver.h"
#include "fovea/ops/indexing.h"

namespace fovea::cuda {

// How kernels report an index that is out of range, with no wait and no harm to the GPU's context. They write it to one
// word of page-locked host memory, which the host looks at whenever it has waited for the GPU anyway.
class IndexFaults {
 public:
  // The GPU must be the calling thread's. Like its context, the word lasts until the process ends. With unified
  // addressing, which all supported GPUs have, kernels reach page-locked memory at the host's address.
  explicit IndexFaults(const Driver& driver) {
    void* memory = nullptr;
    driver.cuMemHostAlloc(&memory, sizeof(uint64_t), 0);
    word_ = static_cast<uint64_t*>(memory);
    *word_ = 0;
  }

  // What the kernel of a check needs: the word's address, and the number to write in its upper half.
  std::vector<uint64_t> table_for(const CheckIndices& check) {
    const std::scoped_lock lock(mutex_);
    const auto is_same = [&](const CheckIndices& other) { return other.op == check.op && other.size == check.size; };
    const size_t position = std::find_if(checks_.begin(), checks_.end(), is_same) - checks_.begin();
    if (position == checks_.size()) checks_.push_back(check);
    return {reinterpret_cast<uintptr_t>(word_), position + 1};
  }

  // Fails if a kernel has found a bad index since the last call.
  void report() {
    const std::scoped_lock lock(mutex_);
    const uint64_t fault = *word_;
    if (fault == 0) return;
    *word_ = 0;
    fail("{}", checks_.at((fault >> 32) - 1).message_for(static_cast<int32_t>(fault)));
  }

 private:
  volatile uint64_t* word_;
  std::mutex mutex_;
  std::vector<CheckIndices> checks_;
};

}  // namespace fovea::cuda
