// How many threads, and which GPU, a process takes.

#include <doctest/doctest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "fovea/base/cores.h"
#include "fovea/base/file.h"
#include "fovea/runtime/compute.h"
#include "fovea/runtime/runtime.h"
#include "tests/support/scratch_folder.h"

namespace fovea::testing {
namespace {

struct KeptThreadCount {
  ~KeptThreadCount() { set_thread_count(count); }
  int count = thread_count();
};

int64_t sum_of_indices(int64_t count) {
  std::atomic<int64_t> total = 0;
  const auto add = [](const void* sum, int64_t i) { *static_cast<std::atomic<int64_t>*>(const_cast<void*>(sum)) += i; };
  run_tasks(count, add, &total);
  return total;
}

#ifndef __SANITIZE_THREAD__  // which allows no threads after a fork
TEST_CASE("the child of a fork can change the thread count") {
  const KeptThreadCount kept;
  set_thread_count(3);
  REQUIRE(sum_of_indices(100) == 4950);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    set_thread_count(2);
    _exit(sum_of_indices(100) == 4950 ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
}
#endif

TEST_CASE("of the kernels' tasks that throw, the lowest is reported") {
  const KeptThreadCount kept;
  set_thread_count(4);
  const auto task = [](const void* /*context*/, int64_t i) {
    if (i >= 20) fail("task {}", i);
  };
  CHECK_THROWS_WITH(run_tasks(100, task, nullptr), "task 20");
  CHECK(sum_of_indices(100) == 4950);
}

TEST_CASE("the usable cores keep to the affinity, and to the quota of every enclosing control group") {
  const ScratchFolder root;
  const CoreSet sixteen(0xffff);
  CHECK(usable_cores(sixteen, root.path()) == 16);
  write_file(root / "proc/self/cgroup", "0::/jobs/mine\n");
  write_file(root / "sys/fs/cgroup/jobs/mine/cpu.max", "max 100000\n");
  CHECK(usable_cores(sixteen, root.path()) == 16);
  write_file(root / "sys/fs/cgroup/jobs/cpu.max", "250000 100000\n");
  CHECK(usable_cores(sixteen, root.path()) == 3);
  CHECK(usable_cores(CoreSet(0b101), root.path()) == 2);

  // Version 1 in a container, which sees its own group as the root.
  write_file(root / "proc/self/cgroup", "5:memory:/docker/abc\n4:cpu,cpuacct:/docker/abc\n");
  write_file(root / "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  write_file(root / "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  CHECK(usable_cores(sixteen, root.path()) == 16);
  write_file(root / "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  CHECK(usable_cores(sixteen, root.path()) == 1);
}

TEST_CASE("ranks are found under Slurm's and MPICH's launchers, but not in a plain batch script") {
  setenv("SLURM_NTASKS", "8", 1);
  CHECK(launched_ranks() == 1);
  setenv("SLURM_STEP_NUM_TASKS", "4", 1);
  CHECK(launched_ranks() == 4);
  setenv("PMI_SIZE", "2", 1);
  CHECK(launched_ranks() == 2);
  for (const char* name : {"SLURM_NTASKS", "SLURM_STEP_NUM_TASKS", "PMI_SIZE"}) unsetenv(name);
}

TEST_CASE("the ranks of a machine share the cores that they may use, and each takes its own GPU") {
  struct ThirdOfFour final : Job {
    ThirdOfFour() {
      rank_ = local_rank_ = 2;
      size_ = local_size_ = 4;
      machine_cores_ = 12;
    }
  };
  const KeptThreadCount kept;
  const ThirdOfFour job;
  set_thread_count(12);
  choose_compute({.device = "cpu"}, job);
  CHECK(thread_count() == 3);
  choose_compute({.device = "cpu", .threads = 5}, job);
  CHECK(thread_count() == 5);
  CHECK(job.own_gpu(4) == 2);
  CHECK(job.own_gpu(1) == 0);
  CHECK_FALSE(job.own_gpu(0));
}

}  // namespace
}  // namespace fovea::testing
