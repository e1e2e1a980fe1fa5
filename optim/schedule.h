#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>

namespace fovea {

// The learning rate of each step. After the warm-up both decays apply; with neither, the rate is constant.
struct Schedule {
  double rate = 1e-3;
  int64_t warmup_steps = 0;  // the rate rises linearly, and is whole at the last of these
  int64_t decay_every = 0;   // steps between multiplications by `decay_factor`
  double decay_factor = 0.1;
  int64_t cosine_steps = 0;  // half a cosine from the end of the warm-up, reaching zero at this step

  // The first step is 0.
  double rate_at(int64_t step) const {
    if (step < warmup_steps) return rate * static_cast<double>(step + 1) / static_cast<double>(warmup_steps);
    const int64_t decays = decay_every > 0 ? step / decay_every : 0;
    double result = rate * std::pow(decay_factor, decays);
    if (cosine_steps > warmup_steps) {
      const double done = static_cast<double>(step - warmup_steps) / static_cast<double>(cosine_steps - warmup_steps);
      result *= (1 + std::cos(std::numbers::pi * std::min(done, 1.0))) / 2;
    }
    return result;
  }
};

}  // namespace fovea
