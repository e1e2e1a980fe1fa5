#include "fovea/runtime/ranks_nccl.h"

#include <dlfcn.h>

#include <array>

#include "fovea/runtime/runtime.h"

namespace fovea {
namespace {

// The little that is needed of NCCL 2's interface, declared here so that building needs no NCCL.
struct UniqueId {
  std::array<char, 128> bytes;
};
constexpr int kFloat32 = 7, kFloat64 = 8, kSum = 0;

class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(const Job& job, Device device) {
    if (!library_) fail("training on several GPUs needs NCCL: {}", dlerror());
    all_reduce_ = find<AllReduceCall>("ncclAllReduce");
    UniqueId id{};
    if (job.leads()) check(find<int(UniqueId*)>("ncclGetUniqueId")(&id));
    job.broadcast({id.bytes.data(), id.bytes.size()}).copy(id.bytes.data(), id.bytes.size());
    synchronize(device);  // NCCL takes the device that this leaves current.
    check(find<int(void**, int, UniqueId, int)>("ncclCommInitRank")(&ranks_, job.size(), id, job.rank()));
  }

  void sum(const void* input, void* output, const TensorSpec& spec, void* stream) override {
    const int type = spec.dtype == DType::float64 ? kFloat64 : kFloat32;
    check(all_reduce_(input, output, spec.shape.count(), type, kSum, ranks_, stream));
  }

 private:
  using AllReduceCall = int(const void*, void*, size_t count, int type, int operation, void* ranks, void* stream);

  template <typename Function>
  Function* find(const char* name) const {
    void* const symbol = dlsym(library_, name);
    if (!symbol) fail("NCCL has no {}", name);
    return reinterpret_cast<Function*>(symbol);
  }

  void check(int result) const {
    if (result != 0) fail("NCCL: {}; NCCL_DEBUG=WARN says more", find<const char*(int)>("ncclGetErrorString")(result));
  }

  void* library_ = dlopen("libnccl.so.2", RTLD_NOW);
  AllReduceCall* all_reduce_ = nullptr;
  void* ranks_ = nullptr;
};

}  // namespace

std::shared_ptr<Communicator> make_nccl_communicator(const Job& job, Device device) {
  return std::make_shared<NcclCommunicator>(job, device);
}

}  // namespace fovea
