// A compiled function gives what the function itself would, whatever happens around its calls.

#include <doctest/doctest.h>
#include <unistd.h>

#include <fstream>
#include <set>

#include "fovea/autograd/grad.h"
#include "fovea/compiler/assign.h"
#include "fovea/compiler/compile.h"
#include "fovea/nn/layers.h"
#include "fovea/nn/losses.h"
#include "fovea/ops/ops.h"
#include "fovea/tensor/node.h"
#include "tests/support/random_tensors.h"

namespace fovea::testing {
namespace {

using doctest::Contains;

Tensor number(float value) { return Tensor::from<float>({value}, {}); }

TEST_CASE("grad passes through compiled calls, to their arguments and to what they refer to") {
  const Tensor y = number(3), weight = number(5), doubled = 2 * weight;
  auto squared = compile([](const Tensor& x) { return x * x; });
  CHECK(grad(squared(y), {y})[0].item() == 6);
  CHECK(grad(squared(squared(y + 1)), {y})[0].item() == 4 * 64);
  CHECK(grad(grad(squared(y) * y, {y})[0], {y})[0].item() == 18);

  auto pair = compile([&](const Tensor& x) { return Tensors{x * weight, x + doubled * doubled}; });
  const Tensors results = pair(y), gradients = grad(results[0] + results[1], {y, weight});
  CHECK(gradients[0].item() == 6);
  CHECK(gradients[1].item() == 3 + 8 * 5);
}

TEST_CASE("grad passes through a compiled cross-entropy") {
  auto loss = compile([](const Tensor& logits, const Tensor& labels) { return cross_entropy(logits, labels); });
  const Tensor logits = zeros({1, 4}), labels = Tensor::from<int32_t>({2}, {1});
  const std::vector<float> gradient = grad(loss(logits, labels), {logits})[0].to_vector();
  for (int i = 0; i < 4; ++i) CHECK(gradient[i] == doctest::Approx(i == 2 ? -0.75 : 0.25));
}

TEST_CASE("grad through a compiled call uses the value that an argument had, though the call assigned it") {
  const Tensor state = number(3), x = number(2);
  auto step = compile([&](const Tensor& old, const Tensor& in) { return assign(state, old + 1), old * in; });
  const Tensor result = step(state, x);
  CHECK(state.item() == 4);
  CHECK(grad(result, {x})[0].item() == 3);
  CHECK_THROWS_WITH(grad(result, {state}), Contains("assigned after"));
}

TEST_CASE("grad through a compiled call sees that call's random numbers") {
  auto noisy = compile([](const Tensor& x) { return x * Random(1).uniform({8}); });
  const Tensor x = ones({8}), first = noisy(x), second = noisy(x);
  CHECK(grad(sum(first), {x})[0].to_vector() == first.to_vector());
  CHECK(grad(sum(second), {x})[0].to_vector() == second.to_vector());
}

TEST_CASE("grad through a compiled call is refused once what it read is overwritten") {
  const Tensor x = number(2), weight = full({}, 3);
  auto scaled = compile([&](const Tensor& in) { return in * weight; });
  const Tensor loss = square(scaled(x));
  assign(weight, number(4));
  CHECK_THROWS_WITH(grad(loss, {weight}), Contains("assigned after"));
  CHECK_THROWS_WITH(grad(loss, {x}), Contains("assigned after"));
  CHECK(grad(scaled(x), {weight})[0].item() == 2);

  auto step = compile([&](const Tensor& in) { return assign(weight, weight + 1), in * weight; });
  CHECK_THROWS_WITH(grad(step(x), {weight}), Contains("assigns what its results read"));
  CHECK_THROWS_WITH(grad(step(x + 1), {x}), Contains("assigns what its results read"));
  CHECK(grad(stop_gradient(step(x)) * x, {x})[0].item() == 12);
  CHECK(grad(step(number(1)) * x, {x})[0].item() == 7);
}

TEST_CASE("results keep neither a step's arguments, nor old weights, nor an endless chain alive") {
  const Tensor weight = number(1);
  auto step = compile([&](const Tensor& x) { return assign(weight, weight + x), x * weight; });
  auto scaled = compile([&](const Tensor& x) { return x * weight; });
  Tensor x = number(0);
  std::weak_ptr<Node> argument = x.value().node;
  const Tensor loss = step(x);
  x = number(1);
  CHECK(argument.expired());

  argument = x.value().node;
  x = scaled(x);
  CHECK(weight.value().node.use_count() == 1);
  for (int i = 0; i < 17000; ++i) x = scaled(x);
  CHECK(argument.expired());
  CHECK_THROWS_WITH(grad(x, {weight}), Contains("chain"));
}

TEST_CASE("a compiled function follows a variable that is given another tensor") {
  Tensor a = number(2);
  int traces = 0;
  auto scaled = compile([&](const Tensor& x) { return ++traces, x * a; });
  CHECK(scaled(number(1)).item() == 2);
  Tensor copy = a;
  copy = copy + 1;
  CHECK(scaled(number(1)).item() == 2);
  CHECK(traces == 1);
  a = number(7);
  CHECK(scaled(number(1)).item() == 7);
  std::swap(a, copy);
  CHECK(scaled(number(1)).item() == 3);
  CHECK(sum(scaled(ones({2}))).item() == 6);
  CHECK(traces == 4);
}

TEST_CASE("a compiled function follows the mode around each call") {
  BatchNorm2d norm(ModulePath(), 3);
  const Tensor x = Chooser(1).tensor({2, 2, 2, 3}) + 5;
  int traces = 0;
  auto normalised = compile([&](const Tensor& in) { return ++traces, norm(in); });
  const auto infers = [&] {
    const std::vector<float> before = norm.running_mean.to_vector();
    const double level = mean(normalised(x)).item();
    REQUIRE((level > 1) == (norm.running_mean.to_vector() == before));
    return level > 1;
  };
  for (int round = 0; round < 2; ++round) {
    {
      const ForwardPass pass({.training = true});
      CHECK_FALSE(infers());
    }
    CHECK(infers());
  }
  CHECK(traces == 2);
  norm.freeze();
  const ForwardPass pass({.training = true});
  CHECK(infers());
}

TEST_CASE("a compiled function draws new random numbers in each call, the same for the same seed") {
  const DropPath drop(ModulePath(), 0.5);
  const Tensor x = ones({64, 1});
  const auto masks = [&](const std::function<Tensor(const Tensor&)>& function, bool in_pass) {
    auto compiled = compile(function);
    std::set<std::vector<float>> seen;
    for (uint64_t step = 0; step < 3; ++step) {
      std::optional<ForwardPass> pass;
      if (in_pass) pass.emplace(ForwardOptions{.training = true, .random = Random(random_keys({step}))});
      for (int call = 0; call < 2; ++call) seen.insert(compiled(x).to_vector());
    }
    return seen;
  };
  const auto seeded_inside = [&](const Tensor& in) {
    const ForwardPass pass({.training = true, .random = Random(7)});
    return drop(in);
  };
  CHECK(masks(seeded_inside, false).size() == 6);
  CHECK(masks(seeded_inside, false) == masks(seeded_inside, false));
  CHECK(masks(seeded_inside, false).contains(seeded_inside(x).to_vector()));
  Random outside(7);
  CHECK(masks([&](const Tensor& in) { return in * outside.uniform(in.shape()); }, false).size() == 6);
  CHECK(masks([&](const Tensor& in) { return drop(in); }, true).size() == 6);
}

TEST_CASE("a compiled function that meets many shapes keeps the memory of few") {
  const auto resident_mib = [] {
    int64_t size = 0, resident = 0;
    std::ifstream("/proc/self/statm") >> size >> resident;
    return resident * sysconf(_SC_PAGESIZE) >> 20;
  };
  const Tensor weight = Tensor::from(std::vector<float>(4096, 2), {4096});
  auto scaled = compile([&](const Tensor& x) { return x * amax(weight * 3); });
  const std::vector<float> values(size_t{400} * 1024, 1);
  const auto call = [&](int rows) { return scaled(Tensor::from_bytes(values.data(), {{rows, 1024}})).to_vector(); };
  [[maybe_unused]] const int64_t before = resident_mib();
  for (int rows = 256; rows < 356; ++rows) REQUIRE(call(rows).back() == 6);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)  // which hold on to freed memory
  CHECK(resident_mib() - before < 80);                               // all would take 240
#endif
  for (const int rows : {256, 330}) CHECK(call(rows) == std::vector<float>(rows * size_t{1024}, 6));
}

TEST_CASE("a kernel that asks for an array in the wrong type is stopped") {
  struct FloatsOnly final : Primitive {
    std::string name() const override { return "floats_only"; }
    Specs infer(const Specs& inputs) const override { return inputs; }
    CpuKernel cpu_kernel(const Specs& /*inputs*/) const override {
      return [](const KernelArgs& args) {
        const float value = *args.in<float>(0);
        *args.out<float>() = value + 1;
      };
    }
  };
  CHECK(apply<FloatsOnly>({number(1)}).item() == 2);
  CHECK_THROWS_WITH(apply<FloatsOnly>({cast(number(1), DType::float64)}).item(),
                    "a kernel asked for input 0 as float32, but it is float64");
}

}  // namespace
}  // namespace fovea::testing
