#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "fovea/ops/all_reduce.h"

namespace fovea {

// The processes that a launcher, such as mpirun or srun, started together. This base class is a job of one. Every rank
// must make the same calls in the same order.
class Job {
 public:
  // Under a launcher, the first call joins the others; without one, MPI is never started. If the process ends in any
  // way but with status 0, the launcher ends them all.
  static const Job& current();

  virtual ~Job() = default;

  int rank() const { return rank_; }
  int size() const { return size_; }
  bool leads() const { return rank_ == 0; }
  // How many ranks are on this machine.
  int local_size() const { return local_size_; }
  // How many cores those ranks may use between them.
  int machine_cores() const { return machine_cores_; }
  // Which of the GPUs that this rank sees is its own. A scheduler may show each rank all of them, or only that one.
  std::optional<int> own_gpu(int visible) const {
    return visible > 0 ? std::optional(local_rank_ % visible) : std::nullopt;
  }

  // This rank's part of `count` items: its first, and the one past its last.
  std::pair<int, int> share_of(int64_t count) const { return {count * rank_ / size_, count * (rank_ + 1) / size_}; }

  // Rank 0's bytes.
  virtual std::string broadcast(std::string bytes) const { return bytes; }
  // Whether it is true on any rank.
  virtual bool any(bool value) const { return value; }
  // MPI for the CPU, NCCL for a GPU, and null in a job of one.
  virtual std::shared_ptr<Communicator> communicator(Device /*device*/) const { return nullptr; }

 protected:
  int rank_ = 0, size_ = 1, local_rank_ = 0, local_size_ = 1, machine_cores_ = 1;
};

// How many ranks the launcher of this process says that it started: Open MPI's, MPICH's or Slurm's. 1 without one.
int launched_ranks();

// For `Job::communicator`, in a build with CUDA and MPI: loads NCCL, and joins this rank's GPU to the others'.
std::shared_ptr<Communicator> make_nccl_communicator(const Job& job, Device device);

}  // namespace fovea
