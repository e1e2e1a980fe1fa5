#include <array>

#include "fovea/cuda/library.h"
#include "fovea/runtime/ranks.h"
#include "fovea/runtime/runtime.h"

namespace fovea {
namespace {

// The little that is needed of NCCL 2's interface, declared here so that building needs no NCCL.
struct UniqueId {
  std::array<char, 128> bytes;
};
constexpr int kFloat32 = 7, kFloat64 = 8, kSum = 0;

class NcclCommunicator final : public Communicator, cuda::Library {
 public:
  NcclCommunicator(const Job& job, Device device) : Library(cuda::open_library("libnccl.so.2")) {
    UniqueId id{};
    if (job.leads()) get_unique_id_(&id);
    job.broadcast({id.bytes.data(), id.bytes.size()}).copy(id.bytes.data(), id.bytes.size());
    synchronize(device);  // NCCL takes the device that this leaves current.
    join_(&ranks_, job.size(), id, job.rank());
  }

  void sum(const void* input, void* output, const TensorSpec& spec, void* stream) override {
    all_reduce_(input, output, spec.shape.count(), spec.dtype == DType::float64 ? kFloat64 : kFloat32, kSum, ranks_,
                stream);
  }

 private:
  std::string explain(int status) const override {
    return fmt::format("{}. Each rank needs a GPU of its own; NCCL_DEBUG=WARN says more",
                       error_string_.unchecked(status));
  }

  cuda::Import<const char*(int)> error_string_{*this, "ncclGetErrorString"};
  cuda::Import<int(UniqueId*)> get_unique_id_{*this, "ncclGetUniqueId"};
  cuda::Import<int(void** ranks, int size, UniqueId, int rank)> join_{*this, "ncclCommInitRank"};
  cuda::Import<int(const void*, void*, size_t count, int type, int operation, void* ranks, void* stream)> all_reduce_{
      *this, "ncclAllReduce"};
  void* ranks_ = nullptr;
};

}  // namespace

std::shared_ptr<Communicator> make_nccl_communicator(const Job& job, Device device) {
  return std::make_shared<NcclCommunicator>(job, device);
}

}  // namespace fovea
