#pragma once

#include "fovea/base/settings.h"
#include "fovea/compiler/backend.h"
#include "fovea/runtime/ranks.h"
#include "fovea/runtime/runtime.h"

namespace fovea {

struct ComputeOptions {
  std::string device = "auto";
  std::string precision = "auto";
  int threads = 0;  // 0 leaves the count as it is: one for each core, unless it was set

  Settings settings() {
    return {
        {"device", &device, "auto|cpu|cuda[:N]", "Where to compute; auto takes a GPU if one works"},
        {"precision", &precision, "auto|fp32|bf16", "auto takes bfloat16 where the hardware has it"},
        {"threads", &threads, "N", "CPU threads; 0 for one on each core", 0, 1024},
    };
  }
};

// Where, and in what type, a network runs.
struct Compute {
  Device device;
  DType dtype = DType::float32;

  std::string precision() const { return dtype == DType::bfloat16 ? "bf16" : "fp32"; }
};

// Settles each "auto", and sets the thread count. The ranks of `job` on one machine share its cores and take a GPU
// each.
inline Compute choose_compute(const ComputeOptions& options, const Job& job = Job()) {
  if (options.threads > 0) {
    set_thread_count(options.threads);
  } else if (job.local_size() > 1) {
    set_thread_count(std::clamp(job.machine_cores() / job.local_size(), 1, thread_count()));
  }
  const bool shares_gpus = job.local_size() > 1 && options.device != "cpu";
  const Device device = choose_device(options.device, shares_gpus ? job.own_gpu(cuda_device_count()) : std::nullopt);
  return {device, choose_precision(options.precision, device)};
}

// With the backend's description of the hardware, which for a CPU gives the thread count.
inline std::string to_string(const Compute& compute) {
  return fmt::format("{} ({}) in {}", compute.device, backend_for(compute.device).description(), compute.dtype);
}

// Calls `prepare(batch)`. If that runs out of memory, fails with the bytes needed and a smaller batch for which it does
// not.
inline void require_batch_fits(int batch, const std::function<void(int)>& prepare) {
  std::optional<std::string> shortage;
  int trial = batch;
  while (trial > 0) {
    try {
      prepare(trial);
      break;
    } catch (const OutOfMemory& error) {
      if (!shortage) shortage = error.what();
      // Memory grows no faster than the batch, so no batch above this share of it can fit.
      const double share = static_cast<double>(error.available_bytes) / static_cast<double>(error.needed_bytes);
      trial = std::clamp(static_cast<int>(trial * std::min(share, 1.0)), std::min(trial - 1, 1), trial - 1);
    }
  }
  if (!shortage) return;
  if (trial == 0) fail("{}. Not even a batch of 1 fits: try a smaller --size or network", *shortage);
  fail("{}. A batch of {} does not fit, but --batch {} does", *shortage, batch, trial);
}

}  // namespace fovea
