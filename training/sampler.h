#pragma once

#include <cmath>
#include <numeric>

#include "fovea/ops/random_bits.h"
#include "fovea/training/options.h"

namespace fovea {

// Says which pairs each step trains on. That depends on the recipe and the step's number alone, so there is no state
// to save.
class Sampler {
 public:
  Sampler(int64_t pairs, const Recipe& recipe) : seed_(recipe.seed), trained_(pairs) {
    std::iota(trained_.begin(), trained_.end(), 0);
    if (recipe.validation.number > 0) {
      if (pairs < 2) fail("a validation share needs at least 2 pairs");
      const int64_t count = std::clamp<int64_t>(std::llround(pairs * recipe.validation.number), 1, pairs - 1);
      trained_ = shuffled(trained_, 0);
      held_out_.assign(trained_.end() - count, trained_.end());
      trained_.resize(pairs - count);
      std::sort(held_out_.begin(), held_out_.end());
    }
    if (trained_.empty()) fail("there are no pairs to train on");
    batch_ = static_cast<int>(std::min<size_t>(recipe.batch, trained_.size()));
    accumulate_ = static_cast<int>(std::min<size_t>(recipe.accumulate, trained_.size() / batch_));
  }

  // Both are less than the recipe's if the set is too small for them.
  int batch() const { return batch_; }
  int accumulate() const { return accumulate_; }
  // An epoch's last partial step is dropped.
  int64_t steps_per_epoch() const { return static_cast<int64_t>(trained_.size()) / (int64_t{batch_} * accumulate_); }

  // In ascending order, and the same for every seed, so that runs can be compared on them.
  const std::vector<int64_t>& held_out() const { return held_out_; }

  // Batch `part` of a step; both count from 0.
  std::vector<int64_t> pairs_of(int64_t step, int part) {
    if (const int64_t epoch = step / steps_per_epoch(); epoch != shuffled_epoch_) {
      shuffled_ = shuffled(trained_, random_key({seed_, static_cast<uint64_t>(epoch)}));
      shuffled_epoch_ = epoch;
    }
    const auto first = shuffled_.begin() + (step % steps_per_epoch() * accumulate_ + part) * batch_;
    return {first, first + batch_};
  }

 private:
  // std::shuffle gives another order with another standard library.
  static std::vector<int64_t> shuffled(std::vector<int64_t> items, uint64_t key) {
    for (size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[random_bits(key, i) % i]);
    return items;
  }

  uint64_t seed_;
  std::vector<int64_t> trained_, held_out_;
  int batch_, accumulate_;
  int64_t shuffled_epoch_ = -1;
  std::vector<int64_t> shuffled_;
};

}  // namespace fovea
