#include "fovea/data/augment.h"

#include <numbers>

#include "fovea/ops/ops.h"

namespace fovea {
namespace {

Tensor per_channel(const std::vector<float>& values, const Tensor& like) {
  return Tensor::from(values, {3}, like.device());
}

Tensor standardise(const Tensor& rgb) {
  return (rgb - per_channel({0.485F, 0.456F, 0.406F}, rgb)) / per_channel({0.229F, 0.224F, 0.225F}, rgb);
}

// Channels `first` up to `last`, in 0..1.
Tensor unit_planes(const Tensor& bytes, int first, int last) {
  if (bytes.dtype() != DType::uint8 || bytes.rank() != 4 || bytes.size(3) < last) {
    fail("expected uint8 [N, H, W, {}], but got {}", last, bytes.spec());
  }
  return cast(slice(bytes, 3, first, last), DType::float32) / 255;
}

Tensor grey(const Tensor& rgb) { return sum(rgb * per_channel({0.299F, 0.587F, 0.114F}, rgb), {3}, KeepAxes::yes); }

// A factor of 0 gives `neutral`, and 1 leaves `x` as it is.
Tensor stretch(const Tensor& x, const Operand& neutral, const Tensor& factor) {
  return neutral + reshape(factor, {-1, 1, 1, 1}) * (x - neutral);
}

}  // namespace

Tensor normalise(const Tensor& rgb, DType dtype) { return cast(standardise(unit_planes(rgb, 0, 3)), dtype); }

Batch plain_batch(const Tensor& planes, DType dtype) { return {normalise(planes, dtype), unit_planes(planes, 3, 4)}; }

Augmentation Augmentation::draw(Random& random, int64_t samples) {
  constexpr double kMaxAngle = 15 * std::numbers::pi / 180;
  const auto factor = [&] { return random.uniform({samples}, 0.8, 1.2); };
  return {.brightness = factor(),
          .saturation = factor(),
          .contrast = factor(),
          .angle = random.uniform({samples}, -kMaxAngle, kMaxAngle),
          .flip = 1 - 2 * (random.uniform({samples}) < 0.5)};
}

Batch augmented_batch(const Tensor& planes, const Augmentation& augmentation, DType dtype) {
  const auto& [brightness, saturation, contrast, angle, flip] = augmentation;
  Tensor image = stretch(unit_planes(planes, 0, 3), 0, brightness);
  image = stretch(image, grey(image), saturation);
  image = clamp(stretch(image, mean(grey(image), {1, 2}, KeepAxes::yes), contrast), 0, 1);

  const Tensor cosine = cos(angle), sine = sin(angle), zero = zeros_like(angle);
  const Tensor matrices = reshape(stack({flip * cosine, -sine, zero, flip * sine, cosine, zero}, 1), {-1, 2, 3});
  return {cast(affine_warp(standardise(image), matrices), dtype), affine_warp(unit_planes(planes, 3, 4), matrices)};
}

}  // namespace fovea
