#pragma once

#include <functional>
#include <string>

#include "fovea/base/settings.h"
#include "fovea/compiler/backend.h"
#include "fovea/runtime/ranks.h"

namespace fovea {

struct ComputeOptions {
  std::string device = "auto";
  std::string precision = "auto";
  int threads = 0;  // 0 leaves the count as it is: one for each core, unless it was set

  Settings settings();
};

// Where, and in what type, a network runs.
struct Compute {
  Device device;
  DType dtype = DType::float32;

  std::string precision() const { return dtype == DType::bfloat16 ? "bf16" : "fp32"; }
};

// Settles each "auto", and sets the thread count. The ranks of `job` on one machine share its cores and take a GPU
// each.
Compute choose_compute(const ComputeOptions& options, const Job& job = Job());

// With the backend's description of the hardware, which for a CPU gives the thread count.
std::string to_string(const Compute& compute);

// Calls `prepare(batch)`. If that runs out of memory, fails with the bytes needed and a smaller batch for which it does
// not.
void require_batch_fits(int batch, const std::function<void(int)>& prepare);

}  // namespace fovea
