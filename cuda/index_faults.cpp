#include "fovea/cuda/index_faults.h"

#include <algorithm>

namespace fovea::cuda {

// With unified addressing, which all supported GPUs have, kernels reach page-locked memory at the host's address.
IndexFaults::IndexFaults(const Driver& driver) {
  void* memory = nullptr;
  driver.cuMemHostAlloc(&memory, sizeof(uint64_t), 0);
  word_ = static_cast<uint64_t*>(memory);
  *word_ = 0;
}

std::vector<uint64_t> IndexFaults::table_for(const CheckIndices& check) {
  const std::scoped_lock lock(mutex_);
  const auto is_same = [&](const CheckIndices& other) { return other.op == check.op && other.size == check.size; };
  const size_t position = std::find_if(checks_.begin(), checks_.end(), is_same) - checks_.begin();
  if (position == checks_.size()) checks_.push_back(check);
  return {reinterpret_cast<uintptr_t>(word_), position + 1};
}

void IndexFaults::report() {
  const std::scoped_lock lock(mutex_);
  const uint64_t fault = *word_;
  if (fault == 0) return;
  *word_ = 0;
  fail("{}", checks_.at((fault >> 32) - 1).message_for(static_cast<int32_t>(fault)));
}

}  // namespace fovea::cuda
