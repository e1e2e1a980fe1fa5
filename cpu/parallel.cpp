// A pool of our own, not OpenMP's: a parallel region ends in a barrier that every thread must reach, so whenever a
// core is busy decoding photos, each of a program's thousand steps would wait for the scheduler. Here the caller waits
// only for tasks that are under way.

#include "fovea/cpu/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <memory>
#include <new>
#include <thread>
#include <utility>
#include <vector>

#include "fovea/base/error.h"

namespace fovea::cpu {
namespace {

constexpr int kMostThreads = 1024;
constexpr int64_t kElementsPerTask = 16384, kMostTasks = 128;
// Longer than the gaps within a program, and short enough to leave an idle core to others.
constexpr std::chrono::microseconds kSpinTime{150};

template <typename Condition>
bool spin_until(const Condition& condition) {
  if (condition()) return true;
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int spin = 0; spin < 16; ++spin) {
      if (condition()) return true;
#ifdef __x86_64__
      __builtin_ia32_pause();
#endif
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

class Pool {
 public:
  explicit Pool(int threads) : shares_(threads) {
    for (int index = 1; index < threads; ++index) workers_.emplace_back([this, index] { serve(index); });
  }
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() {
    stopping_ = true;
    announce();
    for (std::thread& worker : workers_) worker.join();
  }

  int threads() const { return static_cast<int>(shares_.size()); }

  void run(int64_t count, void (*task)(const void*, int64_t), const void* context) {
    task_ = task;
    context_ = context;
    for (int index = 0; index < threads(); ++index) {
      const Range range = part_of(count, threads(), index);
      shares_[index].next.store(range.begin, std::memory_order_relaxed);
      shares_[index].end = range.end;
    }
    is_open_ = true;
    announce();
    work(0);
    is_open_ = false;
    while (!spin_until([&] { return working_ == 0; })) {
      if (const int count_now = working_; count_now != 0) working_.wait(count_now);
    }
    if (has_failed_) {
      has_failed_ = false;
      std::rethrow_exception(std::exchange(failure_, nullptr));
    }
  }

 private:
  // A thread starts on its own run of tasks, whose data its cache is likely to hold, and then helps the others.
  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end = 0;
  };

  void announce() {
    ++job_;
    job_.notify_all();
  }

  void work(int thread) {
    for (int turn = 0; turn < threads(); ++turn) {
      Share& share = shares_[(thread + turn) % threads()];
      for (int64_t index = 0; (index = share.next.fetch_add(1, std::memory_order_relaxed)) < share.end;) {
        try {
          task_(context_, index);
        } catch (...) {
          if (!has_failed_.exchange(true)) failure_ = std::current_exception();
        }
      }
    }
  }

  void serve(int thread) {
    for (int seen = 0; !stopping_;) {
      if (!spin_until([&] { return job_ != seen; })) job_.wait(seen);
      seen = job_;
      ++working_;
      if (is_open_) work(thread);
      if (--working_ == 0) working_.notify_one();
    }
  }

  std::vector<Share> shares_;
  void (*task_)(const void*, int64_t) = nullptr;
  const void* context_ = nullptr;
  std::atomic<int> job_{0};
  std::atomic<bool> is_open_{false}, stopping_{false}, has_failed_{false};
  std::exception_ptr failure_;
  alignas(64) std::atomic<int> working_{0};
  std::vector<std::thread> workers_;
};

int usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

std::atomic<int> requested_threads{0};
std::atomic<size_t> scratch_bytes{0};

struct ScratchBlock {
  struct Free {
    void operator()(void* data) const { ::operator delete (data, std::align_val_t{64}); }
  };
  std::unique_ptr<void, Free> data;
  size_t bytes = 0;
};
thread_local std::vector<ScratchBlock> scratch_blocks;
thread_local size_t scratch_blocks_taken = 0;

}  // namespace

void set_thread_count(int threads) {
  if (threads < 1 || threads > kMostThreads)
    fail("the number of threads must be 1 to {}, not {}", kMostThreads, threads);
  requested_threads = threads;
}

int thread_count() {
  static const int cores = usable_cores();
  const int requested = requested_threads;
  return requested > 0 ? requested : cores;
}

void run_tasks(int64_t count, void (*run)(const void* context, int64_t task), const void* context) {
  static std::atomic<bool> in_use;
  static Pool* pool = nullptr;  // outlives static objects, whose destructors may evaluate tensors
  // A nested call, or one beside another thread's, does its own work.
  if (count <= 1 || thread_count() == 1 || in_use.exchange(true)) {
    for (int64_t index = 0; index < count; ++index) run(context, index);
    return;
  }
  const auto release = [](std::atomic<bool>* flag) { *flag = false; };
  const std::unique_ptr<std::atomic<bool>, decltype(release)> turn(&in_use);
  if (!pool || pool->threads() != thread_count()) delete std::exchange(pool, new Pool(thread_count()));
  pool->run(count, run, context);
}

int64_t task_count(int64_t items, int64_t elements_per_item) {
  return std::min({items, kMostTasks, std::max<int64_t>(1, items * elements_per_item / kElementsPerTask)});
}

Scratch::Scratch() : first_block_(scratch_blocks_taken) {}

Scratch::~Scratch() { scratch_blocks_taken = first_block_; }

void* Scratch::take_bytes(size_t bytes) {
  if (scratch_blocks_taken == scratch_blocks.size()) scratch_blocks.emplace_back();
  ScratchBlock& block = scratch_blocks[scratch_blocks_taken++];
  if (block.bytes < bytes) {
    block.data.reset(::operator new (bytes, std::align_val_t{64}));
    scratch_bytes += bytes - std::exchange(block.bytes, bytes);
  }
  return block.data.get();
}

size_t Scratch::total_bytes() { return scratch_bytes; }

}  // namespace fovea::cpu
