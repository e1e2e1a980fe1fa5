#pragma once

#include <doctest/doctest.h>

#include "fovea/runtime/runtime.h"
#include "tests/cuda/simulation.h"

namespace fovea::testing {

// A new simulated GPU.
Device simulate(SimulatedGpu kind, const cuda::Platform& platform = simulated_platform());

// One that gives every value of a program memory of its own, between guard bytes, rather than a place in the arena.
Device simulate_with_guards(SimulatedGpu kind, const cuda::Platform& platform = simulated_platform());

cuda::Platform with_reference_kernels(cuda::Platform platform = simulated_platform());

std::string names_of_steps(const Program& program);

// Has NVRTC compile each kernel that the simulation was given since the last call.
void check_kernels_compile(int architecture = 90);

}  // namespace fovea::testing

// A case for the first real GPU. Without one it is reported as skipped.
#define GPU_TEST_CASE(name) \
  TEST_CASE((name " on a GPU") * doctest::test_suite("gpu") * doctest::skip(fovea::cuda_device_count() == 0))
