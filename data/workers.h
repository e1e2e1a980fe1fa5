#pragma once

#include <cstddef>
#include <functional>

namespace fovea {

// Calls task(0) to task(count - 1) on up to `threads` threads (0: thread_count()), the caller's among them. Tasks are
// handed out one at a time, since files differ in cost. After a task throws no new one starts, and the error of the
// lowest index is rethrown.
void for_each_task(size_t count, int threads, const std::function<void(size_t)>& task);

}  // namespace fovea
