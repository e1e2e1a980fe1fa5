#pragma once

#include <random>

#include "fovea/tensor/tensor.h"

namespace fovea::testing {

// Seeded choices and tensors for property tests.
class Chooser {
 public:
  explicit Chooser(unsigned seed) : engine_(seed) {}

  int between(int low, int high) { return low + static_cast<int>(engine_() % (high - low + 1)); }
  bool coin() { return between(0, 1) == 1; }
  template <typename T>
  T among(std::initializer_list<T> options) {
    return options.begin()[between(0, options.size() - 1)];
  }

  // Stored values in -1..1.
  Tensor tensor(const Shape& shape, DType dtype = DType::float32) {
    return visit_dtype(dtype, [&]<typename T>(T) {
      std::vector<T> values(shape.count());
      for (T& value : values) value = static_cast<T>(static_cast<float>(engine_() >> 8) / (1 << 23) - 1);
      return Tensor::from(values, shape);
    });
  }

 private:
  std::mt19937 engine_;
};

// The largest difference, relative to the largest wanted value. Infinite if the shapes differ or a value is NaN.
double largest_error(const Tensor& got, const Tensor& wanted);

}  // namespace fovea::testing
