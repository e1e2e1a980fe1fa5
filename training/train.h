#pragma once

#include "fovea/metrics/measures.h"
#include "fovea/metrics/report/table.h"
#include "fovea/training/options.h"

namespace fovea {

struct SetScores {
  std::string dataset;
  Scores scores;
};

struct TrainResult {
  // With the run's result as its weights: the best on the held-out pairs if there are any, or else the last, averaged
  // if asked. Under mpirun, rank 0 alone gets this and the scores.
  std::shared_ptr<const Network> network;
  std::vector<SetScores> scores;  // of those weights, on the held-out pairs and each test set
  int64_t steps = 0;
  bool interrupted = false;  // by SIGINT or SIGTERM; the run is saved, and `resume` continues it

  Table table() const;
};

// Trains a network that `networks()` lists, in `options.out`. Under mpirun, every rank calls it.
TrainResult train(const TrainOptions& options);

// The same for a network of your own, built at `root`, which carries the seed. Of `options.model`, only the size
// counts. If the network has a `backbone()`, give `options.backbone_weights`: a file, a hub id, or "none" to keep the
// weights that it was built with.
using NetworkMaker = std::function<std::unique_ptr<Network>(const ModulePath& root)>;
TrainResult train(const TrainOptions& options, const NetworkMaker& make);

template <typename CustomNetwork>
TrainResult train(const TrainOptions& options) {
  return train(options, [](const ModulePath& root) { return std::make_unique<CustomNetwork>(root); });
}

}  // namespace fovea
