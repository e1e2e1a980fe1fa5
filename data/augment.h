#pragma once

#include "fovea/ops/random.h"

// From bytes to what a network takes. These are ops, so they belong inside the compiled step.

namespace fovea {

// From uint8 [N, H, W, 3], or the first three of more channels, to ImageNet's zero mean and unit deviation.
Tensor normalise(const Tensor& rgb, DType dtype = DType::float32);

struct Batch {
  Tensor image;  // [N, S, S, 3], normalised, in the type asked for
  Tensor mask;   // [N, S, S, 1], float32 in 0..1
};

// `planes` is uint8 [N, S, S, 4]: red, green, blue and mask.
Batch plain_batch(const Tensor& planes, DType dtype = DType::float32);

// One value for each sample, float32 [N].
struct Augmentation {
  Tensor brightness, saturation, contrast;  // factors
  Tensor angle;                             // in radians
  Tensor flip;                              // -1 to mirror, or 1

  // Factors in 0.8..1.2, a turn within 15 degrees and a flip at even odds.
  static Augmentation draw(Random& random, int64_t samples);
};

// The mask moves as its image does. What a turn brings into view is the mean colour, and background.
Batch augmented_batch(const Tensor& planes, const Augmentation& augmentation, DType dtype = DType::float32);

}  // namespace fovea
