#include "fovea/data/augment.h"

#include <doctest/doctest.h>

#include <numbers>

#include "fovea/ops/ops.h"
#include "tests/support/noise.h"

namespace fovea::testing {
namespace {

Tensor noisy_planes() { return cast(noise(0, {4, 9, 9, 4}, 0, 256), DType::uint8); }

TEST_CASE("augmentation equals the twin's") {
  const auto drawn = [](uint64_t seed, double low, double high) {
    return cast(noise(seed, {4}, low, high), DType::float32);
  };
  const Batch batch =
      augmented_batch(noisy_planes(), {drawn(1, 0.8, 1.2), drawn(2, 0.8, 1.2), drawn(3, 0.8, 1.2),
                                       drawn(4, -15, 15) * (std::numbers::pi / 180), 2 * (drawn(5, -1, 1) > 0) - 1});
  CHECK(error_against_pytorch(batch.image, "augmented_image") < 1e-5);
  CHECK(error_against_pytorch(batch.mask, "augmented_mask") < 1e-5);
}

TEST_CASE("an augmentation that changes nothing gives the plain batch") {
  const Tensor one = ones({4});
  const Batch plain = plain_batch(noisy_planes()),
              same = augmented_batch(noisy_planes(), {one, one, one, one - 1, one});
  CHECK(relative_error(same.image, plain.image) < 1e-5);
  CHECK(relative_error(same.mask, plain.mask) < 1e-5);
  CHECK(plain_batch(noisy_planes(), DType::bfloat16).image.dtype() == DType::bfloat16);
  CHECK_THROWS_WITH(plain_batch(ones({1, 2, 2, 4})), doctest::Contains("expected uint8"));
}

TEST_CASE("draws fill their ranges") {
  Random random(3);
  const Augmentation drawn = Augmentation::draw(random, 4000);
  for (const Tensor& offset : {(drawn.brightness - 1) / 0.2, (drawn.saturation - 1) / 0.2, (drawn.contrast - 1) / 0.2,
                               drawn.angle / (std::numbers::pi / 12), drawn.flip}) {
    CHECK(amax(abs(offset)).item() == doctest::Approx(1).epsilon(0.002));
    CHECK(abs(mean(offset)).item() < 0.05);
  }
  CHECK(drawn.brightness.to_vector() != drawn.contrast.to_vector());
}

}  // namespace
}  // namespace fovea::testing
