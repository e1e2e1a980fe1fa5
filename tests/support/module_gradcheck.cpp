#include "tests/support/module_gradcheck.h"

#include <cmath>

#include "fovea/autograd/grad.h"
#include "fovea/compiler/assign.h"
#include "fovea/compiler/compile.h"
#include "fovea/ops/ops.h"
#include "tests/support/noise.h"

namespace fovea::testing {

std::string module_gradcheck(const Module& module, const std::function<Tensor()>& function, const Tensors& inputs) {
  constexpr double kStep = 1e-7;
  NamedTensors checked = module.named_parameters();
  uint64_t seed = 1000;
  // Mistakes would hide behind the zeros and ones that parameters start at.
  for (const Tensor& x : tensors_of(checked)) assign(x, x + noise(++seed, x.shape(), -0.2, 0.2));
  for (const Tensor& input : inputs) checked.push_back({"input", input});

  const Tensor weights = noise(++seed, function().shape());
  const Random random(random_keys({random_key({1})}));  // the same draws in every compiled call
  const auto loss = [&] {
    const ForwardPass pass({.training = true, .random = random});
    return sum(function() * weights);
  };
  const Tensors gradients = compile([&] { return grad(loss(), tensors_of(checked)); })();
  auto compiled_loss = compile(loss);

  std::string failures;
  for (size_t i = 0; i < checked.size(); ++i) {
    const Tensor& x = checked[i].tensor;
    const Tensor start = x.to(x.device()), direction = noise(++seed, x.shape());
    const auto loss_at = [&](double distance) {
      assign(x, start + distance * direction);
      return compiled_loss().item();
    };
    const double measured = (loss_at(kStep) - loss_at(-kStep)) / (2 * kStep);
    assign(x, start);
    const double derived = sum(gradients[i] * direction).item();
    if (!(std::abs(measured - derived) <= 1e-5 * (1 + std::abs(derived)))) {
      failures += fmt::format("{}: {} against {}; ", checked[i].name, derived, measured);
    }
  }
  return failures;
}

}  // namespace fovea::testing
