#include "fovea/cpu/backend.h"

#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>

#include "fovea/cpu/kernels.h"
#include "fovea/cpu/parallel.h"
#include "fovea/cpu/processor_check.h"
#include "fovea/cpu/simd.h"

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
  explicit HostBuffer(size_t bytes) : HostBuffer(bytes, bytes >= kHugePage ? kHugePage : 64) {}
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

  static void* reserve(size_t bytes) {
    // The kernel would promise more than there is, and kill the process later.
    static const size_t memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    void* block = bytes < memory ? std::malloc(bytes) : nullptr;
    if (!block) throw OutOfMemory(Device::cpu(), bytes, sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE));
    return block;
  }

  // Aligning by hand is several times faster than aligned_alloc, which matters for small tensors.
  HostBuffer(size_t bytes, size_t alignment) : HostBuffer(reserve(bytes + alignment), bytes, alignment) {}
  HostBuffer(void* block, size_t bytes, size_t alignment)
      : Buffer(static_cast<char*>(block) + (-reinterpret_cast<uintptr_t>(block) & (alignment - 1)), bytes),
        block_(block) {
    if (alignment == kHugePage) madvise(data(), bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  }

  void* block_;
};

class HostExecutable final : public Executable {
 public:
  explicit HostExecutable(const Program& program) {
    for (const Step& step : program.steps) {
      calls_.push_back(
          {find_kernel(*step.primitive, step.input_specs), places_.size(), step.inputs.size(), step.outputs.size()});
      places_.insert(places_.end(), step.inputs.begin(), step.inputs.end());
      places_.insert(places_.end(), step.outputs.begin(), step.outputs.end());
    }
    addresses_.resize(places_.size());
  }

  void run(std::span<void* const> buffers) override {
    bind(buffers);
    for (const Call& call : calls_) make(call);
  }

  std::vector<double> time_steps(std::span<void* const> buffers) override {
    bind(buffers);
    std::vector<double> seconds;
    for (const Call& call : calls_) {
      const auto start = std::chrono::steady_clock::now();
      make(call);
      seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    return seconds;
  }

  size_t workspace_bytes() const override { return Scratch::total_bytes(); }

 private:
  struct Call {
    CpuKernel kernel;
    size_t first_place, inputs, outputs;
  };

  void bind(std::span<void* const> buffers) {
    for (size_t i = 0; i < places_.size(); ++i) {
      addresses_[i] = static_cast<char*>(buffers[places_[i].buffer]) + places_[i].offset;
    }
  }

  void make(const Call& call) const {
    void* const* first = addresses_.data() + call.first_place;
    call.kernel({{first, call.inputs}, {first + call.inputs, call.outputs}});
  }

  std::vector<Call> calls_;
  std::vector<Place> places_;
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
    return fmt::format("CPU, {} thread{}, {}-bit vectors", thread_count(), thread_count() == 1 ? "" : "s",
                       8 * kVectorBytes);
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
