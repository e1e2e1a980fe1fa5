#pragma once

#include <memory>
#include <string>
#include <utility>

#include "fovea/ops/all_reduce.h"

namespace fovea {

// The processes that mpirun started together. This base class is a job of one. Every rank must make the same calls in
// the same order.
class Job {
 public:
  // Under mpirun, the first call joins the others; without it, MPI is never started. If the process ends in any way
  // but with status 0, mpirun ends them all.
  static const Job& current();

  virtual ~Job() = default;

  int rank() const { return rank_; }
  int size() const { return size_; }
  bool leads() const { return rank_ == 0; }
  // Among the ranks on this machine.
  int local_rank() const { return local_rank_; }
  int local_size() const { return local_size_; }

  // This rank's part of `count` items: its first, and the one past its last.
  std::pair<int, int> share_of(int64_t count) const { return {count * rank_ / size_, count * (rank_ + 1) / size_}; }

  // Rank 0's bytes.
  virtual std::string broadcast(std::string bytes) const { return bytes; }
  // Whether it is true on any rank.
  virtual bool any(bool value) const { return value; }
  // MPI for the CPU, NCCL for a GPU, and null in a job of one.
  virtual std::shared_ptr<Communicator> communicator(Device /*device*/) const { return nullptr; }

 protected:
  int rank_ = 0, size_ = 1, local_rank_ = 0, local_size_ = 1;
};

}  // namespace fovea
