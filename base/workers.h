#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace fovea {

// How many threads the CPU's kernels and other parallel work use. The default is `usable_cores()`.
void set_thread_count(int threads);
int thread_count();

// Both of these call a task with each index below `count`, on several threads, the caller's among them. Once a task has
// thrown, none with a higher index starts, and the error of the lowest index is rethrown.

// For work on files. It starts `threads` threads of its own (0 for thread_count()), since such tasks wait for the disk
// and run while the kernels' threads are busy. Tasks start in order.
void for_each_task(size_t count, int threads, const std::function<void(size_t)>& task);

// For kernels, on threads that are kept between calls. Tasks start in any order.
void run_tasks(int64_t count, void (*task)(const void* context, int64_t index), const void* context);

}  // namespace fovea
