#include "tests/support/noise.h"

#include <cmath>
#include <cstring>

#include "fovea/io/safetensors.h"
#include "fovea/ops/pointwise.h"
#include "fovea/ops/random.h"

namespace fovea::testing {
namespace {

double largest_error(const std::vector<double>& got, const std::vector<double>& expected, double floor) {
  double error = got.size() == expected.size() ? 0 : INFINITY, scale = floor;
  for (size_t i = 0; i < got.size() && std::isfinite(error); ++i) {
    const double difference = std::abs(got[i] - expected[i]);
    error = std::isnan(difference) ? INFINITY : std::max(error, difference);
    scale = std::max(scale, std::abs(expected[i]));
  }
  return error / scale;
}

}  // namespace

Tensor noise(uint64_t seed, const Shape& shape, double low, double high) {
  const Tensor unit = Random(random_keys({seed}, Device::cpu())).uniform(shape);
  return (low + (high - low) * cast(unit, DType::float64)).to(Device::cpu());
}

double relative_error(const Tensor& got, const Tensor& expected, double floor) {
  if (got.shape() != expected.shape()) return INFINITY;
  return largest_error(got.to_vector<double>(), expected.to_vector<double>(), floor);
}

std::vector<double> pytorch_values(const std::string& name) {
  static const Safetensors kFile = read_safetensors(FOVEA_TESTS_DIR "/pytorch/values.safetensors");
  if (!kFile.tensors.contains(name)) fail("no values are stored for {}: run tests/pytorch/make_values.py", name);
  const StoredTensor& stored = kFile.tensors.at(name);
  std::vector<double> values(stored.shape.count());
  std::memcpy(values.data(), stored.bytes.data(), stored.bytes.size());
  return values;
}

double error_against_pytorch(const Tensor& got, const std::string& name) {
  constexpr size_t kSamples = 24;
  // Evenly spaced elements, then a sum with uneven weights, through which every element and its place counts.
  const std::vector<double> values = got.to_vector<double>();
  const size_t count = values.size(), samples = std::min(count, kSamples);
  std::vector<double> summary;
  for (size_t i = 0; i < samples; ++i) summary.push_back(values[i * (count - 1) / std::max<size_t>(samples - 1, 1)]);
  double total = 0;
  for (size_t i = 0; i < count; ++i) total += values[i] * std::cos(static_cast<double>(i));
  summary.push_back(total / std::sqrt(static_cast<double>(count + 1)));
  return largest_error(summary, pytorch_values(name), 1e-3);
}

}  // namespace fovea::testing
