#pragma once

#include <bitset>
#include <filesystem>

namespace fovea {

// The cores that this process may run on, which taskset, mpirun or a scheduler may have narrowed.
using CoreSet = std::bitset<8192>;
CoreSet allowed_cores();

// How many of `cores` this process can keep busy within its control group's CPU quota, as `docker run --cpus` sets one.
// /proc and /sys are looked for under `root`.
int usable_cores(const CoreSet& cores = allowed_cores(), const std::filesystem::path& root = "/");

}  // namespace fovea
