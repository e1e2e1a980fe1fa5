#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "fovea/compiler/backend.h"

namespace fovea {

// Zero in a build without CUDA, and on a machine without a driver.
int cuda_device_count();

// From "cpu", "cuda", "cuda:N" or "auto", which takes a GPU if there is one. Fails if the device is not there.
Device choose_device(std::string_view name);
// From "fp32", "bf16" or "auto", which takes bfloat16 where the hardware has it.
DType choose_precision(std::string_view name, Device device);

// For the CPU's kernels. The default is one for each core that the process may use.
void set_thread_count(int threads);
int thread_count();

// Waits until the device has done all that it was given.
void synchronize(Device device);

// Serves `device` with a backend of the caller's, from now on. No tensor may be left on the one that it replaces.
void install_backend(Device device, std::unique_ptr<Backend> backend);

}  // namespace fovea
