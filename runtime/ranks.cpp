#include "fovea/runtime/ranks.h"

#include <algorithm>
#include <cstdlib>

#ifdef FOVEA_MPI
#include <mpi.h>

#include <future>
#include <limits>
#include <map>

#include "fovea/base/cores.h"
#endif

namespace fovea {
namespace {

#ifdef FOVEA_MPI

// MPI's default error handler ends the whole job, so no call's result needs checking.

int checked_count(int64_t count) {
  if (count > std::numeric_limits<int>::max()) fail("MPI cannot carry {} elements at once", count);
  return static_cast<int>(count);
}

void sum_over(MPI_Comm ranks, const void* input, void* output, const TensorSpec& spec) {
  MPI_Allreduce(input == output ? MPI_IN_PLACE : input, output, checked_count(spec.shape.count()),
                spec.dtype == DType::float64 ? MPI_DOUBLE : MPI_FLOAT, MPI_SUM, ranks);
}

class MpiCommunicator final : public Communicator {
 public:
  MpiCommunicator() { MPI_Comm_dup(MPI_COMM_WORLD, &background_); }

  void sum(const void* input, void* output, const TensorSpec& spec, void* /*stream*/) override {
    sum_over(MPI_COMM_WORLD, input, output, spec);
  }

  // MPI's own non-blocking calls advance only inside other MPI calls, hence a thread. Each waits for the one before.
  void begin_sum(void* data, const TensorSpec& spec) override {
    latest_ = pending_[data] = std::async(std::launch::async, [this, data, spec, earlier = latest_]() mutable {
      if (earlier.valid()) std::exchange(earlier, {}).wait();
      sum_over(background_, data, data, spec);
    });
  }

  void finish_sum(const void* data) override { pending_.extract(data).mapped().get(); }

 private:
  MPI_Comm background_{};
  std::map<const void*, std::shared_future<void>> pending_;
  std::shared_future<void> latest_;
};

class MpiJob final : public Job {
 public:
  explicit MpiJob(int launched) {
    int support = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &support);
    if (support < MPI_THREAD_MULTIPLE) fail("this MPI was built without MPI_THREAD_MULTIPLE");
    // MPI_Finalize waits for every rank, and after a failure the others may never come.
    on_exit([](int status, void*) { status == 0 ? MPI_Finalize() : 0; }, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
    // Under a launcher that it does not know, MPI makes each process a job of its own.
    if (size_ != launched) {
      fail(
          "{} ranks were started, but MPI finds {}: use the mpirun of the MPI that Fovea was built with, or srun "
          "--mpi=pmix or --mpi=pmi2",
          launched, size_);
    }
    MPI_Comm machine{};
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_rank(machine, &local_rank_);
    MPI_Comm_size(machine, &local_size_);
    CoreSet cores = allowed_cores();
    MPI_Allreduce(MPI_IN_PLACE, &cores, sizeof cores, MPI_BYTE, MPI_BOR, machine);
    machine_cores_ = usable_cores(cores);
    MPI_Comm_free(&machine);
  }

  std::string broadcast(std::string bytes) const override {
    int size = checked_count(static_cast<int64_t>(bytes.size()));
    MPI_Bcast(&size, 1, MPI_INT, 0, MPI_COMM_WORLD);
    bytes.resize(size);
    MPI_Bcast(bytes.data(), size, MPI_BYTE, 0, MPI_COMM_WORLD);
    return bytes;
  }

  bool any(bool value) const override {
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_C_BOOL, MPI_LOR, MPI_COMM_WORLD);
    return value;
  }

  std::shared_ptr<Communicator> communicator(Device device) const override {
    if (any(device.is_cpu()) && any(!device.is_cpu())) fail("some ranks are on a GPU and some are not: give --device");
    std::shared_ptr<Communicator>& made = communicators_[to_string(device)];
    if (!made && device.is_cpu()) made = std::make_shared<MpiCommunicator>();
#ifdef FOVEA_WITH_CUDA
    if (!made) made = make_nccl_communicator(*this, device);
#endif
    return made;
  }

 private:
  mutable std::map<std::string, std::shared_ptr<Communicator>> communicators_;
};

const Job* join(int ranks) { return new MpiJob(ranks); }

#else

const Job* join(int ranks) {
  fail("{} ranks were started, but this build has no MPI: install libopenmpi-dev and build again", ranks);
}

#endif

}  // namespace

int launched_ranks() {
  // The innermost launcher comes first. SLURM_NTASKS would not do: it is also set in a batch script, outside srun.
  for (const char* variable : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const char* const value = std::getenv(variable)) return std::max(1, std::atoi(value));
  }
  return 1;
}

const Job& Job::current() {
  // Never destroyed, since that too would wait for the other ranks.
  static const Job* const job = launched_ranks() == 1 ? new Job : join(launched_ranks());
  return *job;
}

}  // namespace fovea
