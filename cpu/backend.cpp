#include "fovea/cpu/backend.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "fovea/base/console.h"
#include "fovea/base/text.h"
#include "fovea/cpu/kernels.h"
#include "fovea/cpu/processor_check.h"

namespace fovea::cpu {

#define FOVEA_QUOTE(text) #text
#define FOVEA_EXPANSION(name, macro) FOVEA_QUOTE(macro),
const char* const kExtensionMacros[] = {FOVEA_EXTENSIONS(FOVEA_EXPANSION)};

namespace {

void copy_bytes(void* to, const void* from, size_t bytes) {
  parallel_ranges(ceil_div(bytes, 4096), 256, [&](Range pages) {
    const size_t first = pages.begin * 4096;
    std::memcpy(static_cast<char*>(to) + first, static_cast<const char*>(from) + first,
                std::min<size_t>(pages.end * 4096, bytes) - first);
  });
}

class HostBuffer final : public Buffer {
 public:
  // Aligning by hand is several times faster than aligned_alloc, which matters for small tensors.
  explicit HostBuffer(size_t bytes) : Buffer(nullptr, bytes) {
    const size_t alignment = bytes >= kHugePage ? kHugePage : 64;
    // The operating system would promise more than there is, and kill the process later.
    static const size_t memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    block_ = bytes + alignment < memory ? std::malloc(bytes + alignment) : nullptr;
    if (!block_) throw OutOfMemory(Device::cpu(), bytes, sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE));
    data_ = static_cast<char*>(block_) + (-reinterpret_cast<uintptr_t>(block_) & (alignment - 1));
    if (alignment == kHugePage) madvise(data_, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
  ~HostBuffer() override { std::free(block_); }

  void write(const void* host) override { copy_bytes(data(), host, bytes()); }
  void read(void* host, size_t offset, size_t count) const override {
    copy_bytes(host, static_cast<const char*>(data()) + offset, count);
  }
  void copy_from(const Buffer& source) override { write(source.data()); }

  void discard() override {
    const size_t page = sysconf(_SC_PAGESIZE), lead = -reinterpret_cast<uintptr_t>(data()) % page;
    if (bytes() > lead) madvise(static_cast<char*>(data()) + lead, (bytes() - lead) / page * page, MADV_DONTNEED);
  }

 private:
  static constexpr size_t kHugePage = 2 << 20;

  void* block_;
};

class HostExecutable final : public Executable {
 public:
  explicit HostExecutable(const Program& program) {
    for (const Step& step : program.steps) {
      calls_.push_back(
          {find_kernel(*step.primitive, step.input_specs), chained(step.inputs, step.outputs), step.inputs.size()});
    }
  }

  void run(std::span<void* const> buffers) override {
    for (const Call& call : calls_) make(call, buffers);
  }

  std::vector<double> time_steps(std::span<void* const> buffers) override {
    return mapped(calls_, [&](const Call& call) {
      const Stopwatch watch;
      make(call, buffers);
      return watch.seconds();
    });
  }

  size_t workspace_bytes() const override { return Scratch::total_bytes(); }

 private:
  struct Call {
    CpuKernel kernel;
    std::vector<Place> places;  // of the inputs, and then of the outputs
    size_t inputs;
  };

  void make(const Call& call, std::span<void* const> buffers) {
    addresses_.clear();
    for (const Place& place : call.places) addresses_.push_back(place.address(buffers));
    call.kernel({std::span(addresses_).first(call.inputs), std::span(addresses_).subspan(call.inputs)});
  }

  std::vector<Call> calls_;
  std::vector<void*> addresses_;
};

class HostBackend final : public Backend {
 public:
  std::shared_ptr<Buffer> allocate(size_t bytes) override { return std::make_shared<HostBuffer>(bytes); }

  Tensors lower(const Primitive& primitive, const Tensors& inputs) const override {
    return lower_by_table(primitive, inputs);
  }

  bool has_kernel(const Primitive& primitive, const Specs& inputs) const override {
    return find_kernel(primitive, inputs) != nullptr;
  }

  std::unique_ptr<Executable> load(const Program& program) override {
    return std::make_unique<HostExecutable>(program);
  }
  void synchronize() override {}

  std::string description() const override {
    return fmt::format("CPU, {}, {}-bit vectors", counted(thread_count(), "thread"), 8 * kVectorBytes);
  }
  bool has_fast_bfloat16() const override { return kHasBFloat16Products; }
};

}  // namespace

CpuKernel kernel(const Copy& /*copy*/, const Specs& inputs) {
  return [bytes = inputs[0].bytes()](const KernelArgs& args) { copy_bytes(args.outputs[0], args.inputs[0], bytes); };
}

std::unique_ptr<Backend> make_backend() {
  check_processor();  // naming it also makes the linker keep it
  return std::make_unique<HostBackend>();
}

}  // namespace fovea::cpu
