#include <ucontext.h>

#include <array>
#include <utility>

#include "fovea/base/error.h"
#include "tests/cuda/simulation.h"

HostThread fovea_host_thread;

namespace fovea::testing {
namespace {

constexpr unsigned kMostThreads = 1024, kWarp = 32;
constexpr size_t kStackBytes = (128 << 10) + 320;  // off a power of two, or all stacks would share a few cache sets

// swapcontext makes a system call, and a test switches fibers a hundred million times.
using Context = std::array<void*, 5>;
[[noreturn, gnu::noinline]] void jump(Context& target) { __builtin_longjmp(target.data(), 1); }
// Called through a pointer, so that the compiler assumes nothing about the registers that it leaves alone.
void (*const volatile switch_to)(Context&, Context&) = [](Context& target, Context& own) {
  if (__builtin_setjmp(own.data()) == 0) jump(target);
};

enum class State { ready, at_exchange, at_barrier, done };

struct Fiber {
  Context context;
  State state;
  unsigned exchanges;
};

struct Machine {
  std::array<Fiber, kMostThreads> fibers;
  std::array<std::array<HostLane, kMostThreads>, 2> lanes;  // a lane may write the next while another still reads
  std::array<std::array<char, kStackBytes>, kMostThreads> stacks;
  Context scheduler;
  unsigned started;
  const HostKernel* kernel;
  void** arguments;
  const char* fault;
  unsigned launches;
} machine;

void pause(State state) {
  Fiber& fiber = machine.fibers[fovea_host_thread.thread.x];
  fiber.state = state;
  switch_to(machine.scheduler, fiber.context);
}

void live() {
  for (;;) {
    pause(State::done);
    machine.kernel->run(machine.arguments);
  }
}

void (*const volatile start_fiber)(unsigned) = [](unsigned thread) {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = machine.stacks[thread].data(), .ss_size = kStackBytes};
  makecontext(&context, live, 0);
  fovea_host_thread.thread.x = thread;
  if (__builtin_setjmp(machine.scheduler.data()) == 0) setcontext(&context);
};

[[noreturn]] void abandon(const char* what) {
  machine.started = 0;
  fail("{} in block {}", what, fovea_host_thread.block.x);
}

// Runs one warp as far as it can go alone. Returns whether any of it waits at a barrier.
bool run_warp(unsigned first, unsigned size, bool backwards) {
  for (;;) {
    unsigned exchanging = 0, waiting = 0;
    for (unsigned i = 0; i < size; ++i) {
      fovea_host_thread.thread.x = first + (backwards ? size - 1 - i : i);
      Fiber& fiber = machine.fibers[fovea_host_thread.thread.x];
      if (fiber.state != State::done) switch_to(fiber.context, machine.scheduler);
      if (machine.fault != nullptr) abandon(std::exchange(machine.fault, nullptr));
      exchanging += fiber.state == State::at_exchange;
      waiting += fiber.state == State::at_barrier;
    }
    if (exchanging == 0) return waiting > 0;
    if (exchanging != kWarp) abandon("only part of a warp reached a shuffle");
  }
}

void run_block(unsigned threads, bool backwards) {
  for (Fiber& fiber : std::span(machine.fibers).first(threads)) fiber.state = State::ready, fiber.exchanges = 0;
  const unsigned warps = (threads + kWarp - 1) / kWarp;
  for (bool waiting = true; waiting;) {
    waiting = false;
    for (unsigned i = 0; i < warps; ++i) {
      const unsigned first = kWarp * (backwards ? warps - 1 - i : i);
      waiting |= run_warp(first, std::min(kWarp, threads - first), backwards);
    }
  }
}

}  // namespace

void run_on_fibers(const HostKernel& kernel, void** arguments, unsigned blocks, unsigned threads, size_t shared_bytes) {
  while (machine.started < threads) start_fiber(machine.started++);
  machine.kernel = &kernel;
  machine.arguments = arguments;
  constexpr size_t kGuardBytes = 256;
  const std::string guard(kGuardBytes, '\xff');
  std::string shared;
  const unsigned launch = machine.launches++;
  for (unsigned i = 0; i < blocks; ++i) {
    shared.assign(shared_bytes + kGuardBytes, '\xff');
    fovea_host_thread = {.block = {launch % 2 == 0 ? i : blocks - 1 - i},
                         .block_size = {threads, 1, 1},
                         .grid_size = {blocks, 1, 1},
                         .dynamic_shared_memory = shared.data()};
    run_block(threads, (i + launch / 2) % 2 == 1);
    if (!shared.ends_with(guard)) abandon("a write beyond shared memory");
  }
}

}  // namespace fovea::testing

using fovea::testing::machine;
using fovea::testing::State;

void fovea_host_barrier() { fovea::testing::pause(State::at_barrier); }

const HostLane* fovea_host_exchange(const HostLane* own) {
  const unsigned thread = fovea_host_thread.thread.x;
  auto& lanes = machine.lanes[machine.fibers[thread].exchanges++ % 2];
  lanes[thread] = *own;
  fovea::testing::pause(State::at_exchange);
  return &lanes[thread / 32 * 32];
}

void fovea_host_fault(const char* what) {
  machine.fault = what;
  fovea::testing::pause(State::done);
}
