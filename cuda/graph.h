#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "fovea/cuda/gpu.h"

namespace fovea::cuda {

// Queues piece `index` of some work on a stream.
using Enqueue = std::function<void(size_t index, CUstream stream)>;

// Work that is recorded once, and then launched with one call.
class RecordedGraph {
 public:
  // Piece i starts once the earlier pieces `waits_for[i]` have finished.
  RecordedGraph(const Gpu& gpu, const std::vector<std::vector<int>>& waits_for, const Enqueue& enqueue);

  // The dependencies of pieces that run one after another.
  static std::vector<std::vector<int>> chain(size_t pieces);

  void launch() const;

 private:
  const Gpu& gpu_;
  std::shared_ptr<CUgraphExec_st> executable_;
};

// Runs each piece once, one after another, and gives the seconds that each took. They run in a graph, because the host
// takes longer to launch a small kernel than the GPU does to run it.
std::vector<double> time_pieces(const Gpu& gpu, size_t pieces, const Enqueue& enqueue);

}  // namespace fovea::cuda
