#include "fovea/cpu/stencil.h"

#include <algorithm>

namespace fovea::cpu {

Stencil::Stencil(const ConvGeometry& g, bool transposed)
    : batch(g.batch),
      source{g.in_height, g.in_width, g.in_channels},
      target{g.out_height, g.out_width, g.out_channels},
      source_step(g.stride),
      target_step(1) {
  if (transposed) {
    std::swap(source, target);
    std::swap(source_step, target_step);
  }
  zeros.resize(source.channels);
  for (int64_t top = 0; top < std::min<int64_t>(target_step.height, target.height); ++top) {
    for (int64_t left = 0; left < std::min<int64_t>(target_step.width, target.width); ++left) {
      Phase phase{top, left, ceil_div(target.height - top, target_step.height),
                  ceil_div(target.width - left, target_step.width)};
      for (int64_t tap = 0; tap < g.taps(); ++tap) {
        const int64_t dy = tap / g.kernel_width * g.dilation.height - g.padding.height,
                      dx = tap % g.kernel_width * g.dilation.width - g.padding.width;
        if (!transposed) {
          phase.taps.push_back({tap, dy, dx});
        } else if ((top - dy) % g.stride.height == 0 && (left - dx) % g.stride.width == 0) {
          phase.taps.push_back({tap, (top - dy) / g.stride.height, (left - dx) / g.stride.width});
        }
      }
      if (transposed) std::reverse(phase.taps.begin(), phase.taps.end());  // so that sources come in memory order
      phases.push_back(std::move(phase));
    }
  }
}

}  // namespace fovea::cpu
