#pragma once

#include <cstddef>
#include <cstdint>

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

// Calls `task` with ranges that together cover the items.
template <typename Task>
void parallel_ranges(int64_t items, int64_t elements_per_item, const Task& task) {
  const int64_t tasks = task_count(items, elements_per_item);
  parallel_for(tasks, [&](int64_t index) { task(part_of(items, tasks, index)); });
}

// Adds up the tasks' partial sums: `parts` arrays of `size` values, which lie `stride` apart, always in the same order.
inline void sum_parts(const float* partials, int64_t parts, int64_t stride, int64_t size, float* totals) {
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
