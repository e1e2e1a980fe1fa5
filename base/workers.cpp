// A pool of our own, not OpenMP's: a parallel region ends in a barrier that every thread must reach, so whenever a
// core is busy decoding photos, each of a program's thousand steps would wait for the scheduler. Here the caller waits
// only for tasks that are under way.

#include "fovea/base/workers.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "fovea/base/cores.h"
#include "fovea/base/error.h"

namespace fovea {
namespace {

constexpr int kMostThreads = 1024;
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
  // The tasks are cut into `shares` runs. A thread starts on its own run, whose data its cache is likely to hold, and
  // then helps with the others.
  Pool(int threads, int shares) : shares_(shares) {
    try {
      for (int index = 1; index < threads; ++index) workers_.emplace_back([this, index] { serve(index); });
    } catch (const std::system_error&) {
      // The system allows no more threads. Those that have started do all the work.
    }
  }
  Pool(Pool&&) = delete;
  ~Pool() {
    stopping_ = true;
    announce();
    for (std::thread& worker : workers_) worker.join();
  }

  int shares() const { return static_cast<int>(shares_.size()); }

  void run(int64_t count, void (*task)(const void*, int64_t), const void* context) {
    task_ = task;
    context_ = context;
    first_failed_ = count;
    for (int index = 0; index < shares(); ++index) {
      shares_[index].next.store(count * index / shares(), std::memory_order_relaxed);
      shares_[index].end = count * (index + 1) / shares();
    }
    is_open_ = true;
    announce();
    work(0);
    is_open_ = false;
    while (!spin_until([&] { return working_ == 0; })) {
      if (const int count_now = working_; count_now != 0) working_.wait(count_now);
    }
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

 private:
  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end = 0;
  };

  void announce() {
    ++job_;
    job_.notify_all();
  }

  void work(int thread) {
    for (int turn = 0; turn < shares(); ++turn) {
      Share& share = shares_[(thread + turn) % shares()];
      for (int64_t index = 0; (index = share.next.fetch_add(1, std::memory_order_relaxed)) < share.end;) {
        if (index > first_failed_) break;
        try {
          task_(context_, index);
        } catch (...) {
          const std::scoped_lock lock(failure_mutex_);
          if (index > first_failed_) break;
          first_failed_ = index;
          failure_ = std::current_exception();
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
  std::atomic<bool> is_open_{false}, stopping_{false};
  std::atomic<int64_t> first_failed_{0};
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
  alignas(64) std::atomic<int> working_{0};
  std::vector<std::thread> workers_;
};

std::atomic<int> requested_threads{0};
Pool* kernel_pool = nullptr;  // outlives static objects, whose destructors may evaluate tensors
std::atomic<bool> kernel_pool_is_busy{false};

// The child of a fork has none of the pool's threads, so it leaves that pool alone and makes another.
void abandon_kernel_pool() {
  kernel_pool = nullptr;
  kernel_pool_is_busy = false;
}
[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, abandon_kernel_pool);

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

void for_each_task(size_t count, int threads, const std::function<void(size_t)>& task) {
  const auto call = [](const void* context, int64_t index) {
    (*static_cast<const std::function<void(size_t)>*>(context))(index);
  };
  Pool(std::min<size_t>(count, threads > 0 ? threads : thread_count()), 1).run(count, call, &task);
}

void run_tasks(int64_t count, void (*task)(const void* context, int64_t index), const void* context) {
  const int threads = thread_count();
  // A nested call, or one beside another thread's, does its own work.
  if (count <= 1 || threads == 1 || kernel_pool_is_busy.exchange(true)) {
    for (int64_t index = 0; index < count; ++index) task(context, index);
    return;
  }
  const auto release = [](std::atomic<bool>* flag) { *flag = false; };
  const std::unique_ptr<std::atomic<bool>, decltype(release)> turn(&kernel_pool_is_busy);
  if (!kernel_pool || kernel_pool->shares() != threads) delete std::exchange(kernel_pool, new Pool(threads, threads));
  kernel_pool->run(count, task, context);
}

}  // namespace fovea
