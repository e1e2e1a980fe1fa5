#pragma once

#include <string>

#include "fovea/tensor/tensor.h"

namespace fovea::testing {

// Uniform float64 values on the CPU, the same as `noise` gives in tests/pytorch/make_values.py.
Tensor noise(uint64_t seed, const Shape& shape, double low = -1, double high = 1);

// The largest difference over the largest expected magnitude, or over `floor` if that is more. Infinite if the shapes
// differ or a value is NaN.
double relative_error(const Tensor& got, const Tensor& expected, double floor = 1e-3);

// The same against what PyTorch gave, of which tests/pytorch/values.safetensors keeps the sum and some elements.
double error_against_pytorch(const Tensor& got, const std::string& name);

// What tests/pytorch/make_values.py stored under that name.
std::vector<double> pytorch_values(const std::string& name);

}  // namespace fovea::testing
