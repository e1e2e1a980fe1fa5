#pragma once

#include <cstdint>

namespace fovea {

// The learning rate of each step. After the warm-up both decays apply; with neither, the rate is constant.
struct Schedule {
  double rate = 1e-3;
  int64_t warmup_steps = 0;  // the rate rises linearly, and is whole at the last of these
  int64_t decay_every = 0;   // steps between multiplications by `decay_factor`
  double decay_factor = 0.1;
  int64_t cosine_steps = 0;  // half a cosine from the end of the warm-up, reaching zero at this step

  // The first step is 0.
  double rate_at(int64_t step) const;
};

}  // namespace fovea
