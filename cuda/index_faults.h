#pragma once

#include <mutex>
#include <vector>

#include "fovea/cuda/driver.h"
#include "fovea/ops/indexing.h"

namespace fovea::cuda {

// How kernels report an index that is out of range, with no wait and no harm to the GPU's context. They write it to one
// word of page-locked host memory, which the host looks at whenever it has waited for the GPU anyway.
class IndexFaults {
 public:
  // The GPU must be the calling thread's. Like its context, the word lasts until the process ends.
  explicit IndexFaults(const Driver& driver);

  // What the kernel of a check needs: the word's address, and the number to write in its upper half.
  std::vector<uint64_t> table_for(const CheckIndices& check);
  // Fails if a kernel has found a bad index since the last call.
  void report();

 private:
  volatile uint64_t* word_;
  std::mutex mutex_;
  std::vector<CheckIndices> checks_;
};

}  // namespace fovea::cuda
