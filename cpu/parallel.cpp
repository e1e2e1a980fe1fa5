#include "fovea/cpu/parallel.h"

#include <algorithm>
#include <atomic>
#include <memory>
#include <new>
#include <utility>
#include <vector>

namespace fovea::cpu {
namespace {

constexpr int64_t kElementsPerTask = 16384, kMostTasks = 128;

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
