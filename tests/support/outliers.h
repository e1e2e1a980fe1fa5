#pragma once

#include "fovea/ops/ops.h"
#include "tests/support/noise.h"

namespace fovea::testing {

// The relative error of batch norm's float32 variance, where one row of the first channel is far from all others.
inline double variance_error_with_outlier(int64_t rows, int64_t outlier_row, Device device) {
  std::vector<float> values = noise(0, {rows, 2}).to_vector();
  values[2 * outlier_row] = 3000;
  const Tensor x = Tensor::from(values, {rows, 2}, device), one = ones({2}).to(device);
  const Tensor exact = var(cast(x.to(Device::cpu()), DType::float64), {0});
  return amax(abs(batch_norm_training(x, one, one).unbiased_variance.to(Device::cpu()) / exact - 1)).item();
}

}  // namespace fovea::testing
