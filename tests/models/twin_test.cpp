// Whole networks against stored results of the PyTorch twin.

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>

#include "fovea/autograd/grad.h"
#include "fovea/compiler/assign.h"
#include "fovea/compiler/compile.h"
#include "fovea/models/config.h"
#include "fovea/models/losses.h"
#include "fovea/ops/ops.h"
#include "tests/support/noise.h"

namespace fovea::testing {
namespace {

NamedTensors by_name(NamedTensors named) {
  std::sort(named.begin(), named.end(), [](const auto& a, const auto& b) { return a.name < b.name; });
  return named;
}

// As networks() in tests/pytorch/make_values.py does.
void fill_with_noise(const Network& network) {
  uint64_t seed = 0;
  for (const NamedTensor& named : by_name(network.state())) {
    const Tensor& x = named.tensor;
    const double bound = x.rank() > 1 ? std::sqrt(3.0 * x.size(0) / x.count()) : 0.2;
    const double centre = x.rank() == 1 && (named.name.ends_with("weight") || named.name.ends_with("running_var"));
    const Tensor values = cast(noise(seed++, channels_first(x.shape()), centre - bound, centre + bound), x.dtype());
    assign(x, x.rank() == 4 ? permute(values, {0, 2, 3, 1}) : values);
  }
}

// Each gradient's products with three random vectors must be the twin's, on the scale of that gradient's own norm. A
// product's error is about the norm of the gradient's error, so every element of every tensor counts.
void check_gradients(const NamedTensors& parameters, const Tensors& gradients, const std::vector<double>& twin) {
  // Float64 is the exact check. Float32 flips a few ReLUs and maxima, in PyTorch too, so it gets the bounds of
  // bench/twin/compare.py. Its rounding also hides the gradients that all but cancel.
  const bool is_wide = gradients[0].dtype() == DType::float64;
  const double worst = is_wide ? 1e-6 : 2e-1, median = is_wide ? 1e-6 : 2e-2, rounding = is_wide ? 1e-11 : 1e-4;
  size_t over_median = 0;
  constexpr int64_t kProducts = 3;
  REQUIRE(twin.size() == gradients.size() * (1 + kProducts));
  for (size_t i = 0; i < gradients.size(); ++i) {
    CAPTURE(parameters[i].name);
    const Tensor vectors = noise(i, {kProducts, gradients[i].count()}, -std::sqrt(3), std::sqrt(3));
    const Tensor flat = cast(reshape(gradients[i], {-1}), DType::float64);
    const std::vector<double> products = sum(vectors * flat, {1}).to_vector<double>();
    const double* row = &twin[i * (1 + kProducts)];
    double error = 0, largest = 0;
    for (int k = 0; k < kProducts; ++k) {
      error += std::pow(products[k] - row[1 + k], 2) / kProducts;
      largest = std::max(largest, std::abs(row[1 + k]));
    }
    // Some gradients are zero but for rounding, such as that of a bias before a batch norm.
    const bool is_zero = row[0] < rounding;
    CHECK(std::sqrt(error) < (is_zero ? rounding : worst * row[0]));
    over_median += !is_zero && std::sqrt(error) > median * row[0];
    // So a gradient of zeros, or with the wrong sign, could not have passed.
    if (is_wide && !is_zero) CHECK(largest > 2 * worst * row[0]);
  }
  CHECK(over_median < gradients.size() / 2);
}

TEST_CASE("maps, loss and gradients equal the twin's") {
  const std::pair<std::string, ModelConfig> cases[] = {
      {"pasnet", {.backbone = "pvt_v2_b0", .drop_path = 0}},
      {"pasnet_baseline", {.backbone = "vgg16", .asfm = false, .srm = false, .dlrb = false}},
      {"paanet", {.model = "paanet", .backbone = "resnet18"}},
      {"paanet_dinov2", {.model = "paanet", .backbone = "dinov2_small", .order = 1, .frozen = false}}};
  DType dtype = DType::float32;
  SUBCASE("in float32") {}
  SUBCASE("in float64") { dtype = DType::float64; }
  const Tensor image = cast(noise(1, {2, 64, 64, 3}), dtype);
  const Tensor mask = cast(noise(2, {2, 64, 64, 1}, 0, 1), dtype);
  for (const auto& test : cases) {
    const std::string& name = test.first;
    CAPTURE(name);
    const auto network = networks().at(test.second.model).make(ModulePath(0, dtype), test.second);
    fill_with_noise(*network);

    const Tensors logits = compile([&](const Tensor& x) { return (*network)(x); })(image);
    for (size_t i = 0; i < logits.size(); ++i) {
      CHECK(error_against_pytorch(logits[i], fmt::format("{}/logits/{}", name, i)) < 1e-4);
    }
    const NamedTensors parameters = by_name(network->named_parameters());
    Tensors step = compile([&](const Tensor& x) {
      const ForwardPass pass({.training = true});
      const Tensors maps = (*network)(x);
      const Tensor loss = name == "paanet_dinov2" ? losses().at("boundary")(maps, mask) : network->loss(maps, mask);
      Tensors results = grad(loss, tensors_of(parameters));
      results.push_back(loss);
      return results;
    })(image);
    CHECK(error_against_pytorch(step.back(), name + "/loss") < 1e-4);
    step.pop_back();
    check_gradients(parameters, step, pytorch_values(name + "/projections"));
  }
}

}  // namespace
}  // namespace fovea::testing
