#include "fovea/optim/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace fovea {

double Schedule::rate_at(int64_t step) const {
  if (step < warmup_steps) return rate * static_cast<double>(step + 1) / static_cast<double>(warmup_steps);
  const int64_t decays = decay_every > 0 ? step / decay_every : 0;
  double result = rate * std::pow(decay_factor, decays);
  if (cosine_steps > warmup_steps) {
    const double done = static_cast<double>(step - warmup_steps) / static_cast<double>(cosine_steps - warmup_steps);
    result *= (1 + std::cos(std::numbers::pi * std::min(done, 1.0))) / 2;
  }
  return result;
}

}  // namespace fovea
