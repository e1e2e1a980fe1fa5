#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

#include "fovea/base/workers.h"
#include "fovea/cpu/simd.h"
#include "fovea/tensor/shape.h"

namespace fovea::cpu {

// `run_tasks` for any function of the index.
template <typename Task>
void parallel_for(int64_t count, const Task& task) {
  run_tasks(
      count, [](const void* context, int64_t index) { (*static_cast<const Task*>(context))(index); }, &task);
}

constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

// How many tasks to make of `items` items that each touch `elements_per_item` values. It depends on the shapes alone,
// so sums that are split this way have the same bits on any number of threads.
int64_t task_count(int64_t items, int64_t elements_per_item);

struct Range {
  int64_t begin, end;

  int64_t size() const { return end - begin; }
};

// The `index`-th of `parts` nearly equal parts of `count` items.
inline Range part_of(int64_t count, int64_t parts, int64_t index) {
  return {count * index / parts, count * (index + 1) / parts};
}

// An axis of some work, which is cut into nearly equal parts at multiples of `unit`.
struct WorkAxis {
  WorkAxis(int64_t count, int64_t step, int64_t largest_part)
      : size(count),
        unit(step),
        parts(std::max<int64_t>(ceil_div(count, round_up(std::max(largest_part, step), step)), 1)) {}

  int64_t units() const { return ceil_div(size, unit); }
  int64_t largest_of(int64_t count) const { return std::min(ceil_div(units(), count) * unit, size); }
  // The index wraps around.
  Range part(int64_t index) const {
    const Range own = part_of(units(), parts, index % parts);
    return {own.begin * unit, std::min(own.end * unit, size)};
  }

  int64_t size, unit, parts;
};

// Cuts two axes of some work, of which there are `copies`, into more parts if the threads then finish sooner.
// `cost(size on the first, size on the second)` is one task's, in multiply-adds.
template <typename Cost>
void divide_work(WorkAxis& first, WorkAxis& second, int64_t copies, const Cost& cost) {
  constexpr int64_t kWakingCost = 1 << 15;
  const int64_t threads = thread_count(), most_tasks = 2 * std::max(threads, copies * first.parts * second.parts);
  const Range seconds{second.parts, std::min(second.units(), second.parts + threads) + 1};
  int64_t soonest = std::numeric_limits<int64_t>::max();
  for (int64_t a = first.parts, last = std::min(first.units(), a + threads); a <= last; ++a) {
    for (int64_t b = seconds.begin; b < seconds.end && copies * a * b <= most_tasks; ++b) {
      const int64_t tasks = copies * a * b, each = cost(first.largest_of(a), second.largest_of(b));
      const int64_t end = ceil_div(tasks, threads) * each + (tasks > 1 ? kWakingCost : 0);
      if (end < soonest) soonest = end, first.parts = a, second.parts = b;
    }
  }
}

// Brings memory that a kernel will soon need into the second-level cache, a little at each of about `calls` calls.
struct Prefetcher {
  Prefetcher() = default;
  Prefetcher(const void* start, int64_t bytes, int64_t calls)
      : next(static_cast<const char*>(start)), step(std::min<int64_t>(64, ceil_div(bytes, calls + 1))) {}

  FOVEA_INLINE void operator()() { __builtin_prefetch(std::exchange(next, next + step), 0, 2); }

  const char* next = reinterpret_cast<const char*>(&kVectorBytes);  // With nothing to fetch, any valid address is free.
  int64_t step = 0;
};

// Calls `task` with ranges that together cover the items.
template <typename Task>
void parallel_ranges(int64_t items, int64_t elements_per_item, const Task& task) {
  const int64_t tasks = task_count(items, elements_per_item);
  parallel_for(tasks, [&](int64_t index) { task(part_of(items, tasks, index)); });
}

// Adds up the tasks' partial sums: `parts` arrays of `size` values, which lie `stride` apart, always in the same order.
template <typename T>
void sum_parts(const float* partials, int64_t parts, int64_t stride, int64_t size, T* totals) {
  parallel_ranges(ceil_div(size, kLanes), parts * kLanes, [&](Range vectors) {
    for (int64_t i = vectors.begin * kLanes; i < vectors.end * kLanes; i += kLanes) {
      Floats total{};
      for (int64_t part = 0; part < parts; ++part) total += load(partials + part * stride + i, size - i);
      store(totals + i, total, size - i);
    }
  });
}

// Memory that the calling thread keeps between kernels, handed out like a stack: an array lasts as long as the
// Scratch that it was taken from. Contents are undefined.
class Scratch {
 public:
  Scratch();
  Scratch(Scratch&&) = delete;
  ~Scratch();

  template <typename T>
  T* take(int64_t count) {
    return static_cast<T*>(take_bytes(count * sizeof(T)));  // NOLINT(bugprone-sizeof-expression): T may be a pointer
  }

  // The most that all threads together have held.
  static size_t total_bytes();

 private:
  static void* take_bytes(size_t bytes);

  size_t first_block_;
};

}  // namespace fovea::cpu
