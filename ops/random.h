#pragma once

#include "fovea/tensor/primitive.h"

namespace fovea {

// A key that depends on every part, such as {seed, step, sample}.
uint64_t random_key(std::initializer_list<uint64_t> parts);
// The keys as a tensor, int32 [N, 2], which can be an input of a compiled step.
Tensor random_keys(const std::vector<uint64_t>& keys, Device device = default_device());

// Counter-based random numbers: a draw depends on the keys and on how many draws came before, and is the same on
// every device. Draws are float32.
//
// Inside `compile`, one made from a seed gives new numbers in every call. One made from keys depends on those alone, so
// pass fresh keys to each call.
class Random {
 public:
  explicit Random(uint64_t seed) : keys_(random_keys({random_key({seed})})), seed_(seed) {}
  // With several keys, one for each sample, a draw's first axis has that size, and row n depends on key n alone.
  explicit Random(Tensor keys) : keys_(std::move(keys)) {}

  Tensor uniform(const Shape& shape, double low = 0, double high = 1);
  Tensor normal(const Shape& shape, double mean = 0, double deviation = 1);

  // While a function is traced: a generator that takes new keys from `source()` before each call.
  Random fed_by(const std::function<Random&()>& source) const;

 private:
  Tensor keys_;
  std::optional<uint64_t> seed_;
  uint64_t draws_ = 0;
};

// Element j of the n-th equal part of the output is random_uniform(random_bits(key n, draw), j).
struct RandomUniform final : NamedPrimitive {
  RandomUniform(const Shape& output, uint64_t draw_number)
      : NamedPrimitive("random_uniform", fmt::format("{} draw {}", output, draw_number)),
        shape(output),
        draw(draw_number) {}
  Specs infer(const Specs& inputs) const override;

  Shape shape;
  uint64_t draw;
};

}  // namespace fovea
