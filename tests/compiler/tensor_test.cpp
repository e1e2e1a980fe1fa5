#include <doctest/doctest.h>

#include <cmath>

#include "fovea/autograd/grad.h"
#include "fovea/autograd/gradcheck.h"
#include "fovea/compiler/assign.h"
#include "fovea/compiler/compile.h"
#include "fovea/ops/ops.h"
#include "fovea/runtime/runtime.h"
#include "fovea/tensor/node.h"

using namespace fovea;
using doctest::Contains;

TEST_CASE("tensors print readably") {
  CHECK(to_string(Tensor::from<float>({1, 2.5, 3, 4}, {2, 2})) == "float32 [2, 2]\n[[1, 2.5],\n [3, 4]]");
  CHECK(to_string(ones({100}, DType::bfloat16)) == "bfloat16 [100] [1, 1, 1, ..., 1, 1, 1]");
}

TEST_CASE("shape errors name the op and the shapes") {
  CHECK_THROWS_WITH(ones({2, 3}) + ones({4}), "add: shapes [2, 3] and [4] do not broadcast");
  CHECK_THROWS_WITH(
      conv2d(ones({6, 64, 64, 128}), ones({64, 3, 3, 1}), {.groups = 64}),
      "conv2d: input [6, 64, 64, 128] has 128 channels, but weight [64, 3, 3, 1] in 64 groups expects 64");
  CHECK_THROWS_WITH(matmul(ones({2, 3}), ones({2, 3})), "matmul: [2, 3] has 3 columns, but [2, 3] has 2 rows");
  CHECK_THROWS_WITH(sum(ones({2}), {1}), "sum: input [2] has no axis 1");
  CHECK_THROWS_WITH(reshape(ones({5}), {2, -1}), "reshape: [5] cannot become [2, -1]");
  CHECK_THROWS_WITH(ones({-3}), Contains("no possible shape"));
  CHECK_THROWS_WITH(ones({2}, DType::uint8) * 2, Contains("cast it"));
  CHECK_THROWS_AS(evaluate({ones({1 << 20, 1 << 20})}), OutOfMemory);
}

TEST_CASE("casts round, and integers pass through views whole") {
  CHECK(widen(cast(ones({}) * 1.001, DType::bfloat16)).item() == 1);
  CHECK(cast(cast(ones({}) * 200.7, DType::uint8), DType::float32).item() == 200);
  CHECK(slice(Tensor::from<int32_t>({0, 2147483647}, {2}), 0, 1, 2).item() == 2147483647);
}

TEST_CASE("a later cast does not change the arithmetic before it") {
  const Tensor x = Tensor::from<float>({0.7F, 0.1F, 0.9F}, {3});
  CHECK(cast(x * 10, DType::int32).to_vector() == std::vector<float>{7, 1, 9});
  CHECK(cast(equal(x, 0.1), DType::int32).to_vector() == std::vector<float>{0, 1, 0});
  CHECK(equal(cast(x, DType::bfloat16), 0.1).to_vector() == std::vector<float>{0, 1, 0});
  CHECK(widen(full({{}, DType::int32}, 2.7)).item() == 2);
}

TEST_CASE("values at the edges") {
  const Tensor x = Tensor::from<float>({0, 1, 2}, {3});
  CHECK(grad(sum(clamp(x, 0, 1)), {x})[0].to_vector() == std::vector<float>{1, 1, 0});
  CHECK(log(ones({}) * 1e-42).item() == doctest::Approx(std::log(1e-42F)));
  CHECK_THROWS_WITH(x * Tensor(), Contains("undefined"));
}

TEST_CASE("a maximum that was read still has its gradient") {
  Random random(2);
  const Tensor gain = random.uniform({8}, 1, 2), shift = random.normal({8});
  const Tensor x = conv2d(random.normal({1, 8, 8, 5}), random.normal({8, 1, 1, 5}));
  const Tensor highest = amax(batch_norm(x, gain, shift, gain * 0.1, gain), {3}, KeepAxes::yes);
  evaluate({highest});
  CHECK(sum(grad(sum(highest), {gain, shift})[1]).item() == doctest::Approx(64));
}

TEST_CASE("a gradient never mixes a tensor's old and new values") {
  const Tensor w = Tensor::from<float>({1}, {}), loss = w * w;
  CHECK_THROWS_WITH(compile([&](const Tensor& x) { return grad(loss * x, {w}); })(w), Contains("built outside"));
  assign(w, w + 1);
  CHECK_THROWS_WITH(grad(loss, {w}), Contains("build the loss again"));
  CHECK(grad(loss * w, {w})[0].item() == 1);
}

TEST_CASE("empty tensors have sums and gradients") {
  const Tensor x = ones({0, 4}), weight = ones({3, 4});
  CHECK(sum(x).item() == 0);
  CHECK(grad(sum(linear(x, weight)), {weight})[0].to_vector() == std::vector<float>(12, 0));
  CHECK(matmul(ones({2, 0}), ones({0, 2})).to_vector() == std::vector<float>(4, 0));
}

TEST_CASE("grad works after a read, twice over, and not through stop_gradient") {
  const Tensor x = Tensor::from<float>({3}, {}), y = x * x * x + stop_gradient(x) * x;
  CHECK(y.item() == 36);
  const Tensor slope = grad(y, {x})[0];
  CHECK(slope.item() == 30);
  CHECK(grad(slope, {x})[0].item() == 18);
  CHECK(grad(y, {ones({})})[0].item() == 0);
}

TEST_CASE("a second derivative that no rule gives is an error") {
  const Tensor x = Random(1).normal({1, 2, 2, 1});
  const Tensor first = grad(sum(square(max_pool2d(x))), {x})[0];
  CHECK_THROWS_WITH(grad(sum(first), {x}), Contains("max_pool2d_grad has neither"));
}

TEST_CASE("assign cuts history, and older expressions keep the old value") {
  const Tensor x = Tensor::from<float>({2}, {}), y = x * 3, later = y + 1;
  const std::weak_ptr<Node> history = later.value().node;
  assign(y, y * y);
  CHECK(y.item() == 36);
  CHECK(later.item() == 7);
  CHECK(grad(y, {x})[0].item() == 0);
  assign(later, x);
  CHECK(history.expired());
}

TEST_CASE("a very long history is evaluated and released") {
  Tensor x = zeros({});
  for (int i = 0; i < 3000; ++i) x = x + 1;
  CHECK(x.item() == 3000);
  for (int i = 0; i < 200000; ++i) x = -x;
}

TEST_CASE("gradcheck names the input, the element and both values") {
  const auto wrong = [](const Tensors& x) {
    const Tensor off = Tensor::from<double>({1, 1, 2}, {3});
    return x[0] + with_gradient(x[1] * 2, {x[1]}, [=](const Backward& b) { return Tensors{b.grad() * 2 * off}; });
  };
  const GradcheckResult result = gradcheck(wrong, {ones({3}), ones({3})});
  CHECK_FALSE(result);
  CHECK(result.failure.find("input 1, element [2]: grad gives") != std::string::npos);
  CHECK(result.failure.find("finite differences give") != std::string::npos);
}

TEST_CASE("a sample's random numbers depend on its key alone") {
  const std::vector<float> both = Random(random_keys({5, 9})).uniform({2, 3}).to_vector();
  CHECK(Random(random_keys({9})).uniform({1, 3}).to_vector() == std::vector(both.begin() + 3, both.end()));
  const Tensor normal = Random(1).normal({100000});
  CHECK(std::abs(mean(normal).item()) < 0.01);
  CHECK(mean(square(normal)).item() == doctest::Approx(1).epsilon(0.01));
}

TEST_CASE("devices and precisions are chosen by name") {
  CHECK(choose_device("cpu").is_cpu());
  CHECK_THROWS_WITH(choose_device("gpu"), Contains("use auto, cpu"));
  CHECK_THROWS_WITH(choose_device("cuda:99"), Contains("99"));
  CHECK(choose_precision("fp32", Device::cpu()) == DType::float32);
}
