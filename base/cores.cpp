#include "fovea/base/cores.h"

#include <sched.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <string>

namespace fovea {

// In cores. Version 2 of control groups writes "QUOTA PERIOD" or "max PERIOD"; version 1 has two files, and -1 for max.
static double quota_of(const std::filesystem::path& group) {
  double quota = 0, period = 0;
  std::ifstream(group / "cpu.max") >> quota >> period;
  std::ifstream(group / "cpu.cfs_quota_us") >> quota;
  std::ifstream(group / "cpu.cfs_period_us") >> period;
  return quota > 0 && period > 0 ? quota / period : HUGE_VAL;
}

CoreSet allowed_cores() {
  CoreSet cores;
  return sched_getaffinity(0, sizeof cores, reinterpret_cast<cpu_set_t*>(&cores)) == 0 ? cores : CoreSet(1);
}

int usable_cores(const CoreSet& cores, const std::filesystem::path& root) {
  auto usable = static_cast<double>(cores.count());
  std::ifstream groups(root / "proc/self/cgroup");
  // Each line is ID:CONTROLLERS:PATH, with no controllers in version 2. The quota of every group on the path holds.
  for (std::string id, controllers, path;
       std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path);) {
    std::filesystem::path group = root / "sys/fs/cgroup" / controllers;
    usable = std::min(usable, quota_of(group));
    for (const auto& name : std::filesystem::path(path).relative_path())
      usable = std::min(usable, quota_of(group /= name));
  }
  return static_cast<int>(std::ceil(usable));
}

}  // namespace fovea
