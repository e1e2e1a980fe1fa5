#include <cmath>
#include <numeric>

#include "fovea/autograd/grad.h"
#include "fovea/compiler/assign.h"
#include "fovea/compiler/compile.h"
#include "fovea/data/augment.h"
#include "fovea/models/config.h"
#include "fovea/ops/ops.h"
#include "fovea/optim/gradients.h"
#include "fovea/optim/optimizer.h"
#include "fovea/tensor/node.h"
#include "tests/cuda/devices.h"
#include "tests/support/noise.h"

namespace fovea::testing {
namespace {

const ModelConfig kPasnet = {.model = "pasnet", .backbone = "pvt_v2_b0"};
const ModelConfig kPaanet = {.model = "paanet", .backbone = "resnet18", .order = 2};

using Values = std::vector<std::vector<double>>;

struct Outcome {
  double loss;
  Values moments;     // Adam's first, which after one step are in proportion to the gradients
  Values statistics;  // of batch norm
};

Values values_of(const NamedTensors& tensors, const std::string& part_of_name) {
  Values all;
  for (const auto& [name, tensor] : tensors) {
    if (name.find(part_of_name) != std::string::npos) all.push_back(tensor.to_vector<double>());
  }
  return all;
}

// Relative Euclidean distances: of all tensors together, and of the worst one that is not mere rounding noise.
struct Distance {
  Distance(const Values& got, const Values& expected) {
    std::vector<double> errors(got.size()), sizes(got.size());
    for (size_t tensor = 0; tensor < got.size(); ++tensor) {
      const double *a = got[tensor].data(), *b = expected[tensor].data();
      for (size_t i = 0, count = got[tensor].size(); i < count; ++i) {
        errors[tensor] += (a[i] - b[i]) * (a[i] - b[i]);
        sizes[tensor] += b[i] * b[i];
      }
    }
    const double total = std::accumulate(sizes.begin(), sizes.end(), 0.0);
    overall = std::sqrt(std::accumulate(errors.begin(), errors.end(), 0.0) / total);
    for (size_t i = 0; i < errors.size(); ++i)
      worst = std::max(worst, std::sqrt(errors[i] / (sizes[i] + 1e-10 * total)));
  }

  double overall, worst = 0;
};

// Rounding would put a few ReLUs on the other side of zero, and each of those moves some gradients by hundredths. With
// these biases, a channel is on everywhere or off everywhere.
void keep_clear_of_kinks(const Network& network) {
  for (const auto& [name, bias] : network.state()) {
    if (!name.ends_with(".bn.bias")) continue;
    std::vector<float> values(bias.count());
    for (size_t i = 0; i < values.size(); ++i) values[i] = i % 4 == 0 ? -4.5F : 4.5F;
    assign_bytes(bias, values.data());
  }
}

// Augmentation, forward, loss, backward, the check for NaNs and Adam, as one program. It is run once with its writes
// held back, so that the step which counts is replayed as a graph.
Outcome train_one_step(const ModelConfig& config, Device device, DType dtype, int size) {
  constexpr int kBatch = 3;
  const auto source = make_network(config);
  const Tensor planes = cast(noise(1, {kBatch, size, size, 4}, 0, 255), DType::uint8).to(device);
  keep_clear_of_kinks(*source);
  evaluate(tensors_of(source->state()));

  const DeviceScope on(device);
  const auto network = make_network(config);
  const Tensors initial = tensors_of(source->state()), state = tensors_of(network->state());
  for (size_t i = 0; i < state.size(); ++i) assign_bytes(state[i], Storage::of(initial[i])->data());
  Optimizer optimizer(network->named_parameters());

  auto step = compile([&](const Tensor& keys, const Tensor& counts) {
    Random random(keys);
    const Batch batch = augmented_batch(planes, Augmentation::draw(random, kBatch), dtype);
    const ForwardPass pass({.training = true, .random = random});
    Tensor loss = network->loss((*network)(batch.image), batch.mask);
    const Tensors gradients = grad(loss, network->parameters());
    commit_only_if(counts * all_finite(loss, gradients));
    optimizer.update(gradients, 1e-3);
    return loss;
  });
  if (!device.is_cpu()) step(random_keys({4, 5, 6}), Tensor::from<float>({0}, {}));
  const double loss = step(random_keys({1, 2, 3}), Tensor::from<float>({1}, {})).item();
  return {loss, values_of(optimizer.state(), "mean."), values_of(network->state(), "running_")};
}

void check_float32_step(const ModelConfig& config, Device device) {
  const Outcome expected = train_one_step(config, Device::cpu(), DType::float32, 32);
  const Outcome got = train_one_step(config, device, DType::float32, 32);
  CHECK(got.loss == doctest::Approx(expected.loss).epsilon(1e-5));
  CHECK(Distance(got.statistics, expected.statistics).overall < 1e-5);
  const Distance gradients(got.moments, expected.moments);
  CHECK(gradients.overall < 1e-3);
  CHECK(gradients.worst < 1e-2);
}

// Held to twice the CPU's own error in this type. The images are larger, since batch norm over three values magnifies
// rounding.
void check_bfloat16_step(const ModelConfig& config, Device device) {
  const Outcome expected = train_one_step(config, Device::cpu(), DType::float32, 64);
  const Outcome on_cpu = train_one_step(config, Device::cpu(), DType::bfloat16, 64);
  const Outcome got = train_one_step(config, device, DType::bfloat16, 64);
  CHECK(got.loss == doctest::Approx(expected.loss).epsilon(2e-3));
  CHECK(Distance(got.statistics, expected.statistics).overall < 5e-3);
  CHECK(Distance(got.moments, expected.moments).overall < 2 * Distance(on_cpu.moments, expected.moments).overall);
}

TEST_CASE("a training step of each network agrees with the CPU") {
  for (const ModelConfig& config : {kPasnet, kPaanet}) {
    CAPTURE(config.model);
    check_float32_step(config, simulate(kSmallGpu, with_reference_kernels()));
  }
  check_kernels_compile();
}

// Takes over a minute, so it runs only when asked for: test_cuda --no-skip --test-case='slow*'
TEST_CASE("slow: a training step of each network in bfloat16 agrees with the CPU" * doctest::skip()) {
  for (const ModelConfig& config : {kPasnet, kPaanet}) {
    CAPTURE(config.model);
    check_bfloat16_step(config, simulate(kSmallGpu, with_reference_kernels()));
  }
  check_kernels_compile();
}

GPU_TEST_CASE("a training step of each network agrees with the CPU") {
  for (const ModelConfig& config : {kPasnet, kPaanet}) {
    CAPTURE(config.model);
    check_float32_step(config, Device::cuda());
    check_bfloat16_step(config, Device::cuda());
  }
}

}  // namespace
}  // namespace fovea::testing
