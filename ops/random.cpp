#include "fovea/ops/random.h"

#include <numbers>

#include "fovea/ops/pointwise.h"
#include "fovea/ops/random_bits.h"
#include "fovea/tensor/tracing.h"

namespace fovea {

uint64_t random_key(std::initializer_list<uint64_t> parts) {
  uint64_t key = 0;
  for (const uint64_t part : parts) key = random_bits(key, part);
  return key;
}

Tensor random_keys(const std::vector<uint64_t>& keys, Device device) {
  return Tensor::from_bytes(keys.data(), {{std::ssize(keys), 2}, DType::int32, device});
}

Specs RandomUniform::infer(const Specs& inputs) const {
  const TensorSpec& keys = inputs[0];
  if (keys.dtype != DType::int32 || keys.shape.rank() != 2 || keys.shape[1] != 2) {
    fail("random: keys are int32 [N, 2], not {}", keys);
  }
  if (keys.shape[0] != 1 && (shape.rank() == 0 || shape[0] != keys.shape[0])) {
    fail("random: shape {} does not have one row for each of {} keys", shape, keys.shape[0]);
  }
  return {{shape, DType::float32, keys.device}};
}

Tensor Random::uniform(const Shape& shape, double low, double high) {
  Tensor keys = keys_;
  if (tracing && seed_) {
    keys = tracing->add_input(keys_.spec(), [seed = *seed_, device = keys_.device()](uint64_t call) {
      return random_keys({call == 0 ? random_key({seed}) : random_key({seed, ~call})}, device);
    });
  }
  Tensor unit = apply<RandomUniform>({keys}, shape, draws_++);
  return low == 0 && high == 1 ? unit : low + (high - low) * unit;
}

Random Random::fed_by(const std::function<Random&()>& source) const {
  return Random(tracing->add_input(keys_.spec(), [source](uint64_t /*call*/) {
    Random& random = source();
    std::vector<uint64_t> keys(ceil_div(random.keys_.spec().bytes(), sizeof(uint64_t)));
    random.keys_.read_bytes(keys.data());
    for (uint64_t& key : keys) key = random_bits(key, random.draws_);
    ++random.draws_;
    return random_keys(keys, random.keys_.device());
  }));
}

// Box and Muller's transform.
Tensor Random::normal(const Shape& shape, double mean, double deviation) {
  const Tensor radius = sqrt(-2 * log(uniform(shape)));
  return mean + deviation * radius * cos(uniform(shape, 0, 2 * std::numbers::pi));
}

}  // namespace fovea
