#pragma once

// Ops that move, repeat or blank out elements. All are composed from other ops.

#include "fovea/tensor/tensor.h"

namespace fovea {

// What the padding of 1 2 3 is, for two elements on each side.
enum class PadMode {
  reflect,    // 3 2 | 1 2 3 | 2 1
  replicate,  // 1 1 | 1 2 3 | 3 3
  circular,   // 2 3 | 1 2 3 | 1 2
};

// Adds `before` and `after` elements at the two ends of one axis.
Tensor pad(const Tensor& x, int axis, int64_t before, int64_t after, double value = 0);
Tensor pad(const Tensor& x, int axis, int64_t before, int64_t after, PadMode mode);

// From [N, H, W, C r r] to [N, H r, W r, C] and back, where r is `factor`. The channels are in PyTorch's order.
Tensor pixel_shuffle(const Tensor& x, int factor);
Tensor pixel_unshuffle(const Tensor& x, int factor);

// These keep the lower or upper triangle of the last two axes, and zero the rest. The triangle includes the diagonal
// that lies `diagonal` columns to the right of the main one.
Tensor tril(const Tensor& x, int diagonal = 0);
Tensor triu(const Tensor& x, int diagonal = 0);

}  // namespace fovea
