#include "fovea/runtime/compute.h"

#include <algorithm>
#include <optional>

#include "fovea/runtime/runtime.h"

namespace fovea {

Settings ComputeOptions::settings() {
  return {
      {"device", &device, "auto|cpu|cuda[:N]", "Where to compute; auto takes a GPU if one works"},
      {"precision", &precision, "auto|fp32|bf16", "auto takes bfloat16 where the hardware has it"},
      {"threads", &threads, "N", "CPU threads; 0 for one on each core", 0, 1024},
  };
}

Compute choose_compute(const ComputeOptions& options, const Job& job) {
  if (options.threads > 0) {
    set_thread_count(options.threads);
  } else if (job.local_size() > 1) {
    set_thread_count(std::clamp(job.machine_cores() / job.local_size(), 1, thread_count()));
  }
  const bool shares_gpus = job.local_size() > 1 && options.device != "cpu";
  const Device device = choose_device(options.device, shares_gpus ? job.own_gpu(cuda_device_count()) : std::nullopt);
  return {device, choose_precision(options.precision, device)};
}

std::string to_string(const Compute& compute) {
  return fmt::format("{} ({}) in {}", compute.device, backend_for(compute.device).description(), compute.dtype);
}

void require_batch_fits(int batch, const std::function<void(int)>& prepare) {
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
