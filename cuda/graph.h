#pragma once

#include "fovea/compiler/program.h"
#include "fovea/cuda/gpu.h"

namespace fovea::cuda {

// The memory that a step touches.
struct Footprint {
  using Range = std::span<const char>;

  // `buffers` are the addresses that a run binds.
  static Footprint of(const Step& step, std::span<void* const> buffers);

  void read(const void* address, size_t bytes) { reads.emplace_back(static_cast<const char*>(address), bytes); }
  void write(const void* address, size_t bytes) { writes.emplace_back(static_cast<const char*>(address), bytes); }
  // Whether it matters which of the two runs first.
  bool conflicts_with(const Footprint& other) const;

  std::vector<Range> reads, writes;
  bool collective = false;  // every rank must run these in the same order
};

// For each step, the earlier ones that must finish before it starts, less those that the others imply.
// Any order that keeps to these gives the result of the program's own.
std::vector<std::vector<int>> dependencies(std::span<const Footprint> steps);

// Queues piece `index` of some work on a stream.
using Enqueue = std::function<void(size_t index, CUstream stream)>;

// Records work as a CUDA graph, and gives the function that launches it. Piece i starts once the earlier pieces
// `waits_for[i]` have finished.
std::function<void()> record_graph(const Gpu& gpu, const std::vector<std::vector<int>>& waits_for,
                                   const Enqueue& enqueue);

// The dependencies of pieces that run one after another.
std::vector<std::vector<int>> chain(size_t pieces);

// Runs each piece once, one after another, and gives the seconds that each took. They run in a graph, because the host
// takes longer to launch a small kernel than the GPU does to run it.
std::vector<double> time_pieces(const Gpu& gpu, size_t pieces, const Enqueue& enqueue);

}  // namespace fovea::cuda
