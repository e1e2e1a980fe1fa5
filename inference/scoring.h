#pragma once

#include <cmath>

#include "fovea/inference/predictor.h"
#include "fovea/metrics/evaluation.h"
#include "fovea/ops/random_bits.h"

// How a model is judged: how good its maps are, and whether it can give any.

namespace fovea {

// Blocks of pure colours with noise on top, so that fine and coarse filters both respond.
inline Image test_picture(int side) {
  constexpr int kBlocks = 4;
  Image picture(side, side, 3);
  for (size_t i = 0; i < picture.pixels.size(); ++i) {
    const size_t x = i / 3 % side, y = i / 3 / side, block = y * kBlocks / side * kBlocks + x * kBlocks / side;
    picture.pixels[i] = random_bits(0, block * 3 + i % 3) % 2 * 192 + random_bits(1, i) % 64;
  }
  return picture;
}

// Scores the very maps that fovea-predict would write. `progress` may throw to end it.
inline Evaluation score(Predictor& predictor, const std::string& method, const DataSet& set,
                        const std::function<void(size_t done)>& progress = {}) {
  Evaluator evaluator(method, set);
  predictor.for_each(
      set.pairs.size(), [&](size_t i) { return read_photo(set.pairs[i].image).rgb; },
      [&](size_t i, const Image& map) { evaluator.add(i, map); }, progress);
  return evaluator.finish();
}

// The rule for saving or exporting a model: its output must be finite, on a test picture and on any `photos`. A finite
// training loss does not show that. In training, batch norm divides by each batch's own statistics, which hides weights
// that have grown until they overflow in inference.
inline bool can_predict(Predictor& predictor, std::span<const Image> photos = {}) {
  const auto has_finite_logits = [&](const Image& rgb) {
    return std::ranges::all_of(predictor.logits_of(rgb), [](float logit) { return std::isfinite(logit); });
  };
  return has_finite_logits(test_picture(predictor.size())) && std::ranges::all_of(photos, has_finite_logits);
}

}  // namespace fovea
