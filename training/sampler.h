#pragma once

#include <cstdint>
#include <vector>

#include "fovea/training/options.h"

namespace fovea {

// Says which pairs each step trains on. That depends on the recipe and the step's number alone, so there is no state
// to save.
class Sampler {
 public:
  Sampler(int64_t pairs, const Recipe& recipe);

  // Both are less than the recipe's if the set is too small for them.
  int batch() const { return batch_; }
  int accumulate() const { return accumulate_; }
  // An epoch's last partial step is dropped.
  int64_t steps_per_epoch() const { return static_cast<int64_t>(trained_.size()) / (int64_t{batch_} * accumulate_); }

  // In ascending order, and the same for every seed, so that runs can be compared on them.
  const std::vector<int64_t>& held_out() const { return held_out_; }

  // Batch `part` of a step; both count from 0.
  std::vector<int64_t> pairs_of(int64_t step, int part);

 private:
  uint64_t seed_;
  std::vector<int64_t> trained_, held_out_;
  int batch_, accumulate_;
  int64_t shuffled_epoch_ = -1;
  std::vector<int64_t> shuffled_;
};

}  // namespace fovea
