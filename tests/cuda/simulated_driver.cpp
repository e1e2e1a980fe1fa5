#include <dlfcn.h>

#include <algorithm>
#include <deque>
#include <random>
#include <set>
#include <utility>

#include "tests/cuda/simulation.h"

// The driver's opaque types.
struct CUgraphNode_st {
  std::function<void()> work;
  std::vector<CUgraphNode> waits_for;
};
struct CUgraph_st {
  std::shared_ptr<std::deque<CUgraphNode_st>> nodes = std::make_shared<std::deque<CUgraphNode_st>>();
};
struct CUgraphExec_st : CUgraph_st {};
struct CUstream_st {
  CUgraph capture = nullptr;
  std::vector<CUgraphNode> last_nodes;
  // Work runs as it is queued, but the host's side of a copy happens only once the host has waited for it.
  std::deque<std::function<void()>> unfinished_copies;
  size_t finished_copies = 0;
};
struct CUevent_st {
  double time_ms = 0;
  CUstream stream = nullptr;
  size_t copies_before = 0;
};
struct CUfunc_st {
  const HostKernel* kernel;
  size_t most_shared_bytes = 48 << 10;
};

namespace fovea::testing {
namespace {

constexpr CUresult kOk = CUDA_SUCCESS;
constexpr size_t kGuardBytes = 256;
// NaN as a float32 and as a bfloat16, so that reading memory that nothing wrote spoils the result.
constexpr unsigned char kPoison = 0xff;

// NOLINTNEXTLINE(performance-no-int-to-ptr): the driver's pointers are integers
unsigned char* bytes_at(CUdeviceptr address) { return reinterpret_cast<unsigned char*>(address); }

struct State {
  std::map<CUdeviceptr, size_t> allocations;
  std::map<const char*, size_t, std::greater<>> page_locked;
  std::string damage;  // reported by the next wait, as the driver reports a kernel's fault
  std::deque<CUstream_st> streams;
  std::deque<CUfunc_st> functions;
  std::mt19937 random{1};
};
State& state() {
  static auto* const all = new State;  // tensors in static storage may be freed late
  return *all;
}

void check_guards(CUdeviceptr address, size_t bytes) {
  for (const unsigned char* guard : {bytes_at(address) - kGuardBytes, bytes_at(address) + bytes}) {
    if (std::count(guard, guard + kGuardBytes, kPoison) == kGuardBytes) continue;
    state().damage = fmt::format("a write just outside a buffer of {} bytes", bytes);
  }
}

void wait_for(CUstream stream, size_t copies) {
  for (; stream->finished_copies < copies; ++stream->finished_copies, stream->unfinished_copies.pop_front()) {
    stream->unfinished_copies.front()();
  }
  simulation().drains += stream->unfinished_copies.empty() ? 1 : 0;
  if (!state().damage.empty()) fail("{}", std::exchange(state().damage, ""));
}

size_t queued_copies(CUstream stream) { return stream->finished_copies + stream->unfinished_copies.size(); }

// With pageable memory, the driver may wait for the stream.
CUresult queue_copy(CUstream stream, const void* host, size_t bytes, std::function<void()> finish) {
  stream->unfinished_copies.push_back(std::move(finish));
  const char* first = static_cast<const char*>(host);
  const auto block = state().page_locked.lower_bound(first);
  if (block == state().page_locked.end() || first + bytes > block->first + block->second) {
    wait_for(stream, queued_copies(stream));
  }
  return kOk;
}

void add_devices(SymbolTable& table) {
  const auto succeed = [](auto... /*ignored*/) { return kOk; };
  SIMULATE(table, cuInit, succeed);
  SIMULATE(table, cuDevicePrimaryCtxRetain, succeed);
  SIMULATE(table, cuCtxSetCurrent, succeed);
  SIMULATE(table, cuDeviceGetDefaultMemPool, succeed);
  SIMULATE(table, cuMemPoolSetAttribute, succeed);
  SIMULATE(table, cuMemPoolTrimTo, succeed);
  SIMULATE(table, cuGetErrorString,
           [](CUresult /*status*/, const char** text) { return *text = "simulated error", kOk; });
  SIMULATE(table, cuDriverGetVersion, [](int* version) { return *version = CUDA_VERSION, kOk; });
  SIMULATE(table, cuDeviceGetCount, [](int* count) { return *count = kOldGpu + 100, kOk; });
  SIMULATE(table, cuDeviceGet, [](CUdevice* device, int index) { return *device = index, kOk; });
  SIMULATE(table, cuDeviceGetName,
           [](char* name, int size, CUdevice /*device*/) { return std::strncpy(name, "Simulated GPU", size), kOk; });
  SIMULATE(table, cuDeviceGetAttribute, [](int* value, CUdevice_attribute attribute, CUdevice device) {
    const bool old = device >= kOldGpu;
    switch (attribute) {
      case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return *value = old ? 7 : 9, kOk;
      case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return *value = old ? 5 : 0, kOk;
      case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return *value = device >= kWideGpu ? 132 : 3, kOk;
      case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return *value = (old ? 64 : 227) << 10, kOk;
      default: return CUDA_ERROR_INVALID_VALUE;
    }
  });
}

void add_memory(SymbolTable& table) {
  SIMULATE(table, cuMemGetInfo,
           [](size_t* free, size_t* total) { return *free = *total = simulation().free_bytes, kOk; });
  SIMULATE(table, cuMemAllocAsync, [](CUdeviceptr* address, size_t bytes, CUstream /*stream*/) {
    if (bytes > simulation().free_bytes) return CUDA_ERROR_OUT_OF_MEMORY;
    void* memory = ::operator new (bytes + 2 * kGuardBytes, std::align_val_t{Buffer::kAlignment});
    std::memset(memory, kPoison, bytes + 2 * kGuardBytes);
    state().allocations[*address = cuda::device_pointer(memory) + kGuardBytes] = bytes;
    return kOk;
  });
  SIMULATE(table, cuMemFreeAsync, [](CUdeviceptr address, CUstream /*stream*/) {
    check_guards(address, state().allocations.extract(address).mapped());
    ::operator delete (bytes_at(address) - kGuardBytes, std::align_val_t{Buffer::kAlignment});
    return kOk;
  });
  SIMULATE(table, cuMemHostAlloc, [](void** memory, size_t bytes, unsigned /*flags*/) {
    return state().page_locked[static_cast<char*>(*memory = ::operator new(bytes))] = bytes, kOk;
  });
  SIMULATE(table, cuMemcpyHtoDAsync, [](CUdeviceptr target, const void* source, size_t bytes, CUstream stream) {
    std::memcpy(bytes_at(target), source, bytes);
    return queue_copy(stream, source, bytes, [source, sent = std::string(static_cast<const char*>(source), bytes)] {
      if (std::memcmp(source, sent.data(), sent.size()) != 0) state().damage = "a copy's source changed too early";
    });
  });
  SIMULATE(table, cuMemcpyDtoHAsync, [](void* target, CUdeviceptr source, size_t bytes, CUstream stream) {
    const std::string_view found(reinterpret_cast<const char*>(bytes_at(source)), bytes);
    return queue_copy(stream, target, bytes,
                      [target, sent = std::string(found)] { std::memcpy(target, sent.data(), sent.size()); });
  });
  SIMULATE(table, cuMemcpyDtoDAsync, [](CUdeviceptr target, CUdeviceptr source, size_t bytes, CUstream stream) {
    return enqueue(stream, [=] { std::memmove(bytes_at(target), bytes_at(source), bytes); }), kOk;
  });
  SIMULATE(table, cuMemsetD8Async, [](CUdeviceptr target, unsigned char value, size_t bytes, CUstream /*stream*/) {
    return std::memset(bytes_at(target), value, bytes), kOk;
  });
}

CUresult launch_kernel(CUfunction function, unsigned blocks, unsigned blocks_y, unsigned blocks_z, unsigned threads,
                       unsigned threads_y, unsigned threads_z, unsigned shared_bytes, CUstream stream,
                       void** parameters, void** /*extra*/) {
  const HostKernel& kernel = *function->kernel;
  if (blocks == 0 || threads == 0 || threads > 1024 || blocks_y * blocks_z * threads_y * threads_z != 1 ||
      shared_bytes > function->most_shared_bytes || kernel.parameter_bytes > 32764) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  std::vector<void*> arguments(kernel.parameter_bytes / sizeof(void*));
  for (unsigned i = 0; i < kernel.parameters; ++i) {
    std::memcpy(&arguments[i], parameters[i], kernel.parameter_bytes / kernel.parameters);
  }
  enqueue(stream, [=, &kernel]() mutable {
    run_on_fibers(kernel, arguments.data(), blocks, threads, shared_bytes);
    simulation().clock_ms += simulation().own_kernel_ms;
  });
  return kOk;
}

void add_kernels(SymbolTable& table) {
  SIMULATE(table, cuModuleLoadData, [](CUmodule* module, const void* image) {
    *module = static_cast<CUmodule>(dlopen(static_cast<const char*>(image), RTLD_NOW));
    if (*module == nullptr) fail("{}", dlerror());
    return kOk;
  });
  SIMULATE(table, cuModuleGetFunction, [](CUfunction* function, CUmodule module, const char* name) {
    const auto* kernel = static_cast<const HostKernel*>(dlsym(module, (std::string("host_") + name).c_str()));
    *function = &state().functions.emplace_back(CUfunc_st{kernel});
    return kernel != nullptr ? kOk : CUDA_ERROR_NOT_FOUND;
  });
  SIMULATE(table, cuFuncSetAttribute, [](CUfunction function, CUfunction_attribute /*attribute*/, int bytes) {
    return function->most_shared_bytes = bytes, kOk;
  });
  SIMULATE(table, cuLaunchKernel, launch_kernel);
}

void add_streams(SymbolTable& table) {
  SIMULATE(table, cuStreamCreate,
           [](CUstream* stream, unsigned /*flags*/) { return *stream = &state().streams.emplace_back(), kOk; });
  SIMULATE(table, cuStreamSynchronize, [](CUstream stream) {
    wait_for(stream, queued_copies(stream));
    return stream->capture != nullptr ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : kOk;
  });
  SIMULATE(table, cuEventCreate, [](CUevent* event, unsigned /*flags*/) { return *event = new CUevent_st, kOk; });
  SIMULATE(table, cuEventDestroy, [](CUevent event) { return delete event, kOk; });
  SIMULATE(table, cuEventRecordWithFlags, [](CUevent event, CUstream stream, unsigned /*flags*/) {
    return enqueue(stream,
                   [=] {
                     *event = {simulation().clock_ms += simulation().event_ms, stream, queued_copies(stream)};
                   }),
           kOk;
  });
  SIMULATE(table, cuEventSynchronize, [](CUevent event) {
    if (event->stream != nullptr && event->copies_before > event->stream->finished_copies) {
      wait_for(event->stream, event->copies_before);
    }
    return kOk;
  });
  SIMULATE(table, cuEventElapsedTime,
           [](float* elapsed, CUevent start, CUevent end) { return *elapsed = end->time_ms - start->time_ms, kOk; });
}

// In a random order that keeps to the edges, so that a missing edge changes the result.
CUresult launch_graph(CUgraphExec graph, CUstream /*stream*/) {
  std::map<CUgraphNode, size_t> unfinished;
  std::map<CUgraphNode, std::vector<CUgraphNode>> followers;
  std::vector<CUgraphNode> ready;
  for (CUgraphNode_st& node : *graph->nodes) {
    if ((unfinished[&node] = node.waits_for.size()) == 0) ready.push_back(&node);
    for (CUgraphNode earlier : node.waits_for) followers[earlier].push_back(&node);
  }
  ++simulation().graph_launches;
  while (!ready.empty()) {
    simulation().widest_graph = std::max<int>(simulation().widest_graph, ready.size());
    // Mostly the newest, which runs far ahead on one branch while the others wait.
    if (state().random() % 4 == 0) std::swap(ready[state().random() % ready.size()], ready.back());
    CUgraphNode node = ready.back();
    ready.pop_back();
    node->work();
    for (CUgraphNode follower : followers[node]) {
      if (--unfinished[follower] == 0) ready.push_back(follower);
    }
  }
  return kOk;
}

void add_graphs(SymbolTable& table) {
  SIMULATE(table, cuStreamBeginCapture, [](CUstream stream, CUstreamCaptureMode /*mode*/) {
    if (stream->capture != nullptr) return CUDA_ERROR_ILLEGAL_STATE;
    return *stream = {new CUgraph_st}, kOk;
  });
  SIMULATE(table, cuStreamGetCaptureInfo,
           [](CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* /*id*/, CUgraph* /*graph*/,
              const CUgraphNode** nodes, const CUgraphEdgeData** /*edges*/, size_t* count) {
             *status = stream->capture != nullptr ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
             *nodes = stream->last_nodes.data();
             return *count = stream->last_nodes.size(), kOk;
           });
  SIMULATE(table, cuStreamUpdateCaptureDependencies,
           [](CUstream stream, CUgraphNode* nodes, const CUgraphEdgeData* /*edges*/, size_t count, unsigned flags) {
             stream->last_nodes.assign(nodes, nodes + count);
             const bool distinct = std::set(nodes, nodes + count).size() == count;
             return distinct && flags == CU_STREAM_SET_CAPTURE_DEPENDENCIES ? kOk : CUDA_ERROR_INVALID_VALUE;
           });
  SIMULATE(table, cuStreamEndCapture, [](CUstream stream, CUgraph* graph) {
    *graph = std::exchange(stream->capture, nullptr);
    std::set<CUgraphNode> joined(stream->last_nodes.begin(), stream->last_nodes.end());
    for (const CUgraphNode_st& node : *(*graph)->nodes) joined.insert(node.waits_for.begin(), node.waits_for.end());
    return joined.size() == (*graph)->nodes->size() ? kOk : CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
  });
  SIMULATE(table, cuGraphInstantiate, [](CUgraphExec* executable, CUgraph graph, unsigned long long /*flags*/) {
    return *executable = new CUgraphExec_st{*graph}, kOk;
  });
  SIMULATE(table, cuGraphDestroy, [](CUgraph graph) { return delete graph, kOk; });
  SIMULATE(table, cuGraphExecDestroy, [](CUgraphExec graph) { return delete graph, kOk; });
  SIMULATE(table, cuGraphLaunch, launch_graph);
}

SymbolTable simulated_driver() {
  SymbolTable table;
  for (const auto add : {add_devices, add_memory, add_kernels, add_streams, add_graphs}) add(table);
  return table;
}

}  // namespace

Simulation& simulation() {
  static Simulation all;
  return all;
}

void enqueue(CUstream stream, std::function<void()> work) {
  if (stream->capture == nullptr) return work();
  stream->last_nodes = {&stream->capture->nodes->emplace_back(CUgraphNode_st{std::move(work), stream->last_nodes})};
}

cuda::Platform simulated_platform() {
  const auto open = [](const std::string& file_name) -> cuda::Symbols {
    if (file_name.starts_with("libcublasLt.")) return simulated_cublas();
    return file_name.starts_with("libcudnn.") ? simulated_cudnn() : simulated_driver();
  };
  return {.open = open, .compile = compile_for_host};
}

}  // namespace fovea::testing
