#include "tests/support/random_tensors.h"

#include <cmath>
#include <limits>

namespace fovea::testing {

double largest_error(const Tensor& got, const Tensor& wanted) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (got.shape() != wanted.shape()) return kInfinity;
  const std::vector<double> a = got.to_vector<double>(), b = wanted.to_vector<double>();
  double error = 0, scale = 1e-30;
  for (const double *x = a.data(), *y = b.data(), *end = x + a.size(); x != end; ++x, ++y) {
    const double difference = std::fabs(*x - *y);
    if (std::isnan(difference)) return kInfinity;
    if (difference > error) error = difference;
    if (std::fabs(*y) > scale) scale = std::fabs(*y);
  }
  return error / scale;
}

}  // namespace fovea::testing
