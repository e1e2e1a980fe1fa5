#include "fovea/inference/model_check.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "fovea/ops/random_bits.h"

namespace fovea {
namespace {

// Blocks of pure colours with noise on top, so that fine and coarse filters both respond.
Image test_picture(int side) {
  constexpr int kBlocks = 4;
  Image picture(side, side, 3);
  for (size_t i = 0; i < picture.pixels.size(); ++i) {
    const size_t x = i / 3 % side, y = i / 3 / side, block = y * kBlocks / side * kBlocks + x * kBlocks / side;
    picture.pixels[i] = random_bits(0, block * 3 + i % 3) % 2 * 192 + random_bits(1, i) % 64;
  }
  return picture;
}

}  // namespace

bool can_predict(Predictor& predictor, std::span<const Image> photos) {
  const auto has_finite_logits = [&](const Image& rgb) {
    const Tensor input = Tensor::from_bytes(rgb.pixels.data(), predictor.input_spec(1));
    const std::vector<float> logits = predictor.program().run({input})[0].to_vector();
    return std::all_of(logits.begin(), logits.end(), [](float logit) { return std::isfinite(logit); });
  };
  return has_finite_logits(test_picture(predictor.size())) &&
         std::all_of(photos.begin(), photos.end(), has_finite_logits);
}

}  // namespace fovea
