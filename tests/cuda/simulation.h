#pragma once

// A GPU on the host. The backend's own code runs unchanged: only NVIDIA's driver, compiler and libraries are replaced.
// That shows that kernels compute the right thing and that calls follow the manuals as we read them. It shows nothing
// about the real libraries, the GPU's memory model or speed.

#include <cstring>
#include <map>

#include "fovea/cuda/gpu.h"
#include "tests/cuda/host/runtime.h"

namespace fovea::testing {

// Runs a kernel with a fiber for each thread. Fails on a misaligned access, or a barrier that cannot complete.
// Threads and blocks take turns in an order that changes from launch to launch, to bring out missing barriers.
void run_on_fibers(const HostKernel& kernel, void** arguments, unsigned blocks, unsigned threads, size_t shared_bytes);

// In place of NVRTC: an "image" is the path of a shared library.
std::vector<std::string> compile_for_host(std::span<const cuda::Kernel> kernels, int architecture);
// All that it has been given since the last call.
std::vector<cuda::Kernel> take_kernels_seen();

// Simulated GPUs have these numbers, clear of any real ones.
enum SimulatedGpu {
  kSmallGpu = 100,  // an sm_90 with few multiprocessors, to keep launches small
  kWideGpu = 200,   // as many as an H100
  kOldGpu = 300,    // an sm_75
};
cuda::Platform simulated_platform();

// What the simulation has done, and its limits.
struct Simulation {
  int graph_launches = 0, library_calls = 0;
  int widest_graph = 0;  // the most nodes that were ready at once
  int drains = 0;        // waits of the host that left the GPU with nothing to do
  double clock_ms = 0;
  size_t free_bytes = size_t{16} << 30;
  bool libraries_refuse = false;
  int broken_products = 0;        // how many of cuBLASLt's two kernels, from the last, fail to launch
  double second_choice_ms = 0.5;  // what each library's second kernel takes; its first takes 1
  double own_kernel_ms = 0.001;
  double event_ms = 0;
};
Simulation& simulation();

// For the simulated libraries: runs `work` now, or records it if the stream is being captured.
void enqueue(CUstream stream, std::function<void()> work);

// Functions by name. The template argument makes sure that each has the real one's signature.
struct SymbolTable {
  template <typename Signature>
  void add(const char* name, Signature* function) {
    functions[name] = reinterpret_cast<void*>(function);
  }
  void* operator()(const char* name) const { return functions.contains(name) ? functions.at(name) : nullptr; }

  std::map<std::string, void*> functions;
};
#define SIMULATE(table, name, ...) (table).add<decltype(::name)>(FOVEA_QUOTED(name), __VA_ARGS__)

SymbolTable simulated_cublas();
SymbolTable simulated_cudnn();

}  // namespace fovea::testing
