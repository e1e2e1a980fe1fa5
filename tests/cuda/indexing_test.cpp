#include "fovea/autograd/grad.h"
#include "fovea/compiler/compile.h"
#include "fovea/ops/ops.h"
#include "tests/cuda/devices.h"
#include "tests/support/noise.h"
#include "tests/support/outliers.h"

namespace fovea::testing {
namespace {

void check_bad_indices(Device device) {
  const Tensor table = Tensor::from({1.F, 2.F, 3.F, 4.F}, {4}, device);
  auto step = compile([&](const Tensor& indices) { return grad(sum(square(take(table, indices, 0))), {table})[0]; });
  const auto gradient_at = [&](int32_t index) {
    return step(Tensor::from<int32_t>({1, index}, {2}, device)).to_vector();
  };
  // The later calls replay a graph.
  for (const int32_t bad : {4, -1, INT32_MAX}) {
    const std::string message = fmt::format("take: index {} is out of range; it must be 0 to 3", bad);
    CHECK_THROWS_WITH(gradient_at(bad), message.c_str());
    CHECK(gradient_at(3) == std::vector<float>{0, 4, 0, 8});
  }
}

TEST_CASE("an index out of range is reported by the next read, and does no harm") {
  check_bad_indices(simulate_with_guards(kSmallGpu));
  check_kernels_compile();
}
GPU_TEST_CASE("an index out of range is reported by the next read, and does no harm") {
  check_bad_indices(Device::cuda());
}

// Timing a library's kernels waits for the GPU, and passes over a kernel that fails.
TEST_CASE("an index out of range is not lost while the next product's kernels are timed") {
  const Device device = simulate(kSmallGpu);
  const Tensor rows = take(Tensor::from({1.F, 2.F}, {2, 1}, device), Tensor::from<int32_t>({0, 7}, {2}, device), 0);
  evaluate({rows});
  CHECK_THROWS_WITH(matmul(rows, rows, {.transpose_b = true}).to_vector(),
                    "take: index 7 is out of range; it must be 0 to 1");
  take_kernels_seen();
}

// Both add in the order of the values, so even the rounding is the same.
void check_scatter_bits(Device device) {
  const Tensor indices = cast(noise(0, {2, 777, 1}, 0, 13), DType::int32),
               values = cast(noise(1, {2, 777, 4}), DType::float32);
  const auto sums_on = [&](Device on) {
    return scatter_add(zeros({2, 15, 4}).to(on), indices.to(on), values.to(on), 1).to_vector();
  };
  CHECK(sums_on(device) == sums_on(Device::cpu()));
}

TEST_CASE("a scatter has the CPU's bits") {
  check_scatter_bits(simulate_with_guards(kSmallGpu));
  check_kernels_compile();
}
GPU_TEST_CASE("a scatter has the CPU's bits") { check_scatter_bits(Device::cuda()); }

// The kernel takes its rough mean from four rows, of which the first lies an eighth of the way in.
void check_outliers(Device device) {
  for (const int64_t row : {0, 32768}) CHECK(variance_error_with_outlier(262144, row, device) < 2e-5);
}

TEST_CASE("an outlier does not spoil batch norm's variance") {
  check_outliers(simulate(kSmallGpu));
  check_kernels_compile();
}
GPU_TEST_CASE("an outlier does not spoil batch norm's variance") { check_outliers(Device::cuda()); }

}  // namespace
}  // namespace fovea::testing
