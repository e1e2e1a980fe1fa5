#include "fovea/optim/optimizer.h"

#include <doctest/doctest.h>

#include <cmath>

#include "fovea/compiler/assign.h"
#include "fovea/compiler/compile.h"
#include "fovea/io/state.h"
#include "fovea/ops/ops.h"
#include "fovea/optim/gradients.h"
#include "fovea/optim/moving_average.h"
#include "fovea/optim/schedule.h"
#include "tests/support/noise.h"
#include "tests/support/scratch_folder.h"

namespace fovea::testing {
namespace {

using doctest::Approx;

Tensor pair(float a, float b) { return Tensor::from({a, b}, {2}); }

TEST_CASE("five steps equal PyTorch's, compiled or not") {
  const std::pair<std::string, OptimizerOptions> cases[] = {
      {"adam", {.weight_decay = 0.1}},
      {"adamw", {.kind = OptimizerKind::adamw, .weight_decay = 0.1, .momentum = 0.8}},
      {"sgd", {.kind = OptimizerKind::sgd, .weight_decay = 0.1}},
      {"plain_sgd", {.kind = OptimizerKind::sgd, .momentum = 0}}};
  for (const auto& test : cases) {
    CAPTURE(test.first);
    const Tensor exact = noise(0, {3, 7}), single = cast(exact, DType::float32).to(Device::cpu());
    Optimizer plain({{"w", exact}}, test.second), traced({{"w", single}}, test.second);
    auto step = compile([&](const Tensor& gradient, const Tensor& rate) { traced.update({gradient}, rate); });
    for (int i = 1; i <= 5; ++i) {
      plain.update({noise(i, {3, 7})}, 0.1 / i);
      step(cast(noise(i, {3, 7}), DType::float32), full({}, 0.1 / i));
    }
    CHECK(error_against_pytorch(exact, test.first) < 1e-12);
    CHECK(error_against_pytorch(single, test.first) < 1e-5);
  }
}

TEST_CASE("an optimiser restored from its state goes on with the same bits") {
  const ScratchFolder folder;
  const Tensor first = pair(1, 2);
  Optimizer before({{"w", first}});
  before.update({pair(3, -1)}, 0.1);
  Snapshot(before.state()).save(folder / "state");
  const Tensor second = first.to(Device::cpu());
  Optimizer after({{"w", second}});
  load_state(after.state(), read_safetensors(folder / "state"));
  before.update({pair(-2, -5)}, 0.1);
  after.update({pair(-2, -5)}, 0.1);
  CHECK(first.to_vector() == second.to_vector());
}

TEST_CASE("a part can have a rate of its own") {
  const NamedTensors weights = {{"backbone.w", zeros({2})}, {"head.w", zeros({2})}};
  Optimizer sgd(weights, {.kind = OptimizerKind::sgd});
  sgd.scale_rate("backbone.", 0.25);
  sgd.update({pair(1, 2), pair(1, 2)}, 2);
  CHECK(weights[0].tensor.to_vector() == std::vector<float>{-0.5, -1});
  CHECK(weights[1].tensor.to_vector() == std::vector<float>{-2, -4});
  CHECK_THROWS_WITH(sgd.update({pair(1, 2), ones({1})}, 1),
                    doctest::Contains("head.w is [2], but its gradient is [1]"));
}

TEST_CASE("a step that is not finite changes nothing") {
  const Tensor weight = pair(1, 2);
  Optimizer adam({{"w", weight}});
  auto step = compile([&](const Tensor& loss, const Tensor& gradient) {
    commit_only_if(all_finite(loss, {gradient}));
    adam.update({gradient}, 0.5);
  });
  for (const float bad : {NAN, INFINITY, -INFINITY, 1e30F}) step(ones({}), pair(1, bad));
  step(full({}, NAN), pair(1, 1));
  CHECK(weight.to_vector() == std::vector<float>{1, 2});
  for (const NamedTensor& item : adam.state()) CHECK(sum(abs(item.tensor)).item() == 0);
  step(ones({}), pair(1, -1));
  CHECK(relative_error(weight, pair(0.5, 2.5)) < 1e-5);
}

TEST_CASE("schedules") {
  const Schedule stepped = {.rate = 2, .decay_every = 30};
  CHECK(stepped.rate_at(29) == 2);
  CHECK(stepped.rate_at(30) == Approx(0.2));
  CHECK(stepped.rate_at(60) == Approx(0.02));
  const Schedule cosine = {.rate = 2, .warmup_steps = 4, .cosine_steps = 14};
  CHECK(cosine.rate_at(0) == 0.5);
  CHECK(cosine.rate_at(3) == 2);
  CHECK(cosine.rate_at(9) == Approx(1));
  CHECK(cosine.rate_at(99) == Approx(0));
}

TEST_CASE("clipping goes by the norm of all gradients") {
  const Tensors gradients = {pair(3, 0), pair(0, -4)};
  CHECK(gradient_norm(gradients).item() == 5);
  CHECK(relative_error(clip_gradients(gradients, 1)[1], pair(0, -0.8)) < 1e-6);
  CHECK(clip_gradients(gradients, 6)[1].to_vector() == gradients[1].to_vector());
}

TEST_CASE("accumulated gradients are averaged, and then forgotten") {
  GradientAccumulator accumulator({{"w", zeros({2})}});
  auto add = compile([&](const Tensor& gradient) { accumulator.add({gradient}); });
  auto take = compile([&] { return accumulator.take(); });
  add(pair(1, 2));
  add(pair(3, 6));
  CHECK(take()[0].to_vector() == std::vector<float>{2, 4});
  add(pair(5, 5));
  CHECK(accumulator.take()[0].to_vector() == std::vector<float>{5, 5});
}

TEST_CASE("a moving average follows closely at first, and by its decay later") {
  const Tensor weight = full({}, 10);
  MovingAverage average({{"w", weight}}, 0.15);
  auto update = compile([&] { average.update(); });
  assign(weight, zeros({}));
  update();
  CHECK(average.averages()[0].tensor.item() == Approx(1));
  update();
  CHECK(average.averages()[0].tensor.item() == Approx(0.15));
}

}  // namespace
}  // namespace fovea::testing
