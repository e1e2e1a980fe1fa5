#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "fovea/base/workers.h"
#include "fovea/compiler/backend.h"

namespace fovea {

// Zero in a build without CUDA, and on a machine without a driver.
int cuda_device_count();

// From "cpu", "cuda", "cuda:N" or "auto". A GPU that is named must work; "auto" is `first_working` of all GPUs.
// Given `own_gpu`, "cuda" and "auto" consider that one alone.
Device choose_device(std::string_view name, std::optional<int> own_gpu = std::nullopt);
// The first of these GPUs that can run programs, or else the CPU. Says on standard error why it passed a GPU over.
Device first_working(const std::vector<int>& gpus);
// From "fp32", "bf16" or "auto", which takes bfloat16 where the hardware has it.
DType choose_precision(std::string_view name, Device device);

// Waits until the device has done all that it was given.
void synchronize(Device device);

// Serves `device` with a backend of the caller's, from now on. No tensor may be left on the one that it replaces.
void install_backend(Device device, std::unique_ptr<Backend> backend);

}  // namespace fovea
