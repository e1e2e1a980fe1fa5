// Whole networks against stored results of the PyTorch twin.

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>

#include "fovea/autograd/grad.h"
#include "fovea/compiler/assign.h"
#include "fovea/compiler/compile.h"
#include "fovea/models/config.h"
#include "fovea/ops/ops.h"
#include "fovea/optim/gradients.h"
#include "tests/support/noise.h"

namespace fovea::testing {
namespace {

Tensors by_name(NamedTensors named, const std::function<void(const NamedTensor&)>& visit = nullptr) {
  std::sort(named.begin(), named.end(), [](const auto& a, const auto& b) { return a.name < b.name; });
  if (visit) std::for_each(named.begin(), named.end(), visit);
  return tensors_of(named);
}

// As networks() in tests/pytorch/make_values.py does.
void fill_with_noise(const Network& network) {
  uint64_t seed = 0;
  by_name(network.state(), [&](const NamedTensor& named) {
    const Tensor& x = named.tensor;
    const double bound = x.rank() > 1 ? std::sqrt(3.0 * x.size(0) / x.count()) : 0.2;
    const double centre = x.rank() == 1 && (named.name.ends_with("weight") || named.name.ends_with("running_var"));
    const Tensor values =
        Random(random_keys({seed++})).uniform(channels_first(x.shape()), centre - bound, centre + bound);
    assign(x, x.rank() == 4 ? permute(values, {0, 2, 3, 1}) : values);
  });
}

TEST_CASE("maps, loss and gradients equal the twin's") {
  const std::pair<std::string, ModelConfig> cases[] = {
      {"pasnet", {.backbone = "pvt_v2_b0", .drop_path = 0}},
      {"pasnet_baseline", {.backbone = "vgg16", .asfm = false, .srm = false, .dlrb = false}},
      {"paanet", {.model = "paanet", .backbone = "resnet18"}}};
  const Tensor image = cast(noise(1, {2, 64, 64, 3}), DType::float32);
  const Tensor mask = cast(noise(2, {2, 64, 64, 1}, 0, 1), DType::float32);
  for (const auto& test : cases) {
    const std::string& name = test.first;
    CAPTURE(name);
    const auto network = make_network(test.second);
    fill_with_noise(*network);

    const Tensors logits = compile([&](const Tensor& x) { return (*network)(x); })(image);
    for (size_t i = 0; i < logits.size(); ++i) {
      CHECK(error_against_pytorch(logits[i], fmt::format("{}/logits/{}", name, i)) < 1e-4);
    }
    const Tensors step = compile([&](const Tensor& x) {
      const ForwardPass pass({.training = true});
      const Tensor loss = network->loss((*network)(x), mask);
      Tensors norms;
      for (const Tensor& gradient : grad(loss, by_name(network->named_parameters())))
        norms.push_back(gradient_norm({gradient}));
      return Tensors{loss, stack(norms, 0)};
    })(image);
    CHECK(error_against_pytorch(step[0], name + "/loss") < 1e-4);
    // Float32 flips a few ReLUs and maxima.
    CHECK(error_against_pytorch(step[1], name + "/gradient_norms") < 1e-2);
  }
}

}  // namespace
}  // namespace fovea::testing
