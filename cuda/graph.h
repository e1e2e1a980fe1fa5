#pragma once

#include <functional>
#include <vector>

#include "fovea/cuda/gpu.h"

namespace fovea::cuda {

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
