#pragma once

// What kernels that were compiled for the host share with the fibers that run them. It includes nothing, so that they
// compile quickly.

struct HostIndex {
  unsigned x = 0, y = 0, z = 0;
};

struct HostThread {
  HostIndex thread, block, block_size, grid_size;
  void* dynamic_shared_memory;
};

struct HostKernel {
  void (*run)(void** arguments);
  unsigned parameters, parameter_bytes;
};

// Room for what one lane shows to the rest of its warp.
struct alignas(8) HostLane {
  unsigned words[6];
};

extern "C" {
extern HostThread fovea_host_thread;  // the one that is running
void fovea_host_barrier();
// Waits for the whole warp, and gives what each of its 32 lanes passed. That stays valid until the next call.
const HostLane* fovea_host_exchange(const HostLane* own);
void fovea_host_fault(const char* what);
}
