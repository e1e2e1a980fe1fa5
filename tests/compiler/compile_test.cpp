#include "fovea/compiler/compile.h"

#include <doctest/doctest.h>

#include <cmath>
#include <cstdlib>

#include "fovea/autograd/grad.h"
#include "fovea/compiler/assign.h"
#include "fovea/ops/ops.h"
#include "tests/support/random_tensors.h"

using namespace fovea;
using doctest::Contains;
using testing::Chooser;
using testing::largest_error;

namespace {

Tensor number(float value) { return Tensor::from<float>({value}, {}); }

int64_t multiply_adds(const Program& program) {
  int64_t total = 0;
  for (const Step& step : program.steps) total += step.multiply_adds();
  return total;
}

}  // namespace

TEST_CASE("a function is traced once for each shape") {
  int traces = 0;
  auto twice = compile([&](const Tensor& x) { return ++traces, x * 2; });
  const Tensor first = twice(number(1));
  CHECK(twice(number(4)).item() == 8);
  CHECK(first.item() == 2);
  CHECK(traces == 1);
  CHECK(twice(ones({3})).count() == 3);
  CHECK(traces == 2);
}

TEST_CASE("reads in a call see the old values") {
  const Tensor a = number(1), b = number(2), before = a * 10;
  auto swap = compile([&] {
    assign(a, b);
    assign(b, a);
    return a + 0;
  });
  CHECK(swap().item() == 1);
  CHECK(a.item() == 2);
  CHECK(b.item() == 1);
  CHECK(before.item() == 10);
  assign({a, b}, {b, a});
  CHECK(swap().item() == 1);
}

TEST_CASE("a failed condition holds back every assignment") {
  const Tensor total = number(0), key = Tensor::from<int32_t>({1 << 30 | 1}, {}), next = Tensor::from<int32_t>({7}, {});
  auto add = compile([&](const Tensor& x) {
    assign(total, total + x);
    commit_only_if(is_finite(x));
    assign(key, next);
  });
  add(number(NAN));
  CHECK(total.item() == 0);
  CHECK(key.item() == (1 << 30 | 1));
  add(number(3));
  CHECK(total.item() == 3);
  CHECK(key.item() == 7);
}

TEST_CASE("what was folded is rebuilt when its source changes, and older expressions keep their values") {
  const Tensor weight = number(3), older = weight * 100;
  auto scaled = compile([&](const Tensor& x) { return x * exp(log(weight)) + older; });
  auto grow = compile([&] { assign(weight, weight + 1); });
  CHECK(scaled.program({number(0).spec()}).steps.size() == 1);
  CHECK(scaled(number(1)).item() == doctest::Approx(303));
  grow();
  CHECK(scaled(number(1)).item() == doctest::Approx(304));
  assign(weight, number(5));
  CHECK(scaled(number(1)).item() == doctest::Approx(305));
}

TEST_CASE("the bfloat16 copy of assigned state follows every assignment, and takes no step") {
  const Tensor weight = Tensor::from<float>({3, 3}, {1, 2});
  auto step = compile([&](const Tensor& is_good) {
    const Tensor narrow = cast(weight, DType::bfloat16);
    Tensor squares = matmul(narrow, narrow, {.transpose_b = true});
    commit_only_if(is_good);
    assign(weight, weight + 1);
    return squares;
  });
  auto halve = compile([&] { assign(weight, weight / 2); });
  CHECK(step(number(1)).item() == 18);
  CHECK(step(number(0)).item() == 32);
  CHECK(step(number(1)).item() == 32);
  assign(weight, weight + 1);
  CHECK(step(number(1)).item() == 72);
  halve();
  CHECK(step(number(1)).item() == 24.5);
  const std::vector<Step>& steps = step.program({number(0).spec()}).steps;
  CHECK(steps.front().input_specs[0].dtype == DType::bfloat16);
  CHECK(steps.back().output_specs.size() == 2);
}

TEST_CASE("equal lazy tensors are separate state") {
  const Tensor a = zeros({2}), b = zeros({2});
  compile([&] { assign(a, a + b + 1); })();
  CHECK(sum(a).item() == 2);
  CHECK(sum(b).item() == 0);
}

TEST_CASE("an optimiser's update is one loop that works in place") {
  Chooser choose(1);
  const Tensor weight = choose.tensor({1000}), momentum = choose.tensor({1000});
  auto update = compile([&](const Tensor& g, const Tensor& is_good) {
    const Tensor moved = 0.9 * momentum + g + 0.01 * weight;
    static_cast<void>(exp(g));  // dead
    assign({momentum, weight}, {moved, weight - 0.1 * moved});
    commit_only_if(is_good);
  });
  const Program& program = update.program({weight.spec(), number(0).spec()});
  CHECK(program.steps.size() == 1);
  CHECK(program.arena_bytes == 0);
  CHECK(to_string(program).find("exp") == std::string::npos);
}

TEST_CASE("the arena is reused") {
  const Tensor weight = Chooser(2).tensor({32, 32});
  auto chain = compile([&](Tensor x) {
    for (int layer = 0; layer < 20; ++layer) x = matmul(x, weight);
    return x;
  });
  const TensorSpec input{{64, 32}};
  CHECK(chain.program({input}).arena_bytes == 2 * input.bytes());
  CHECK(to_graphviz(chain.program({input})).find("s18 -> s19") != std::string::npos);
}

TEST_CASE("a module's path stays text in a Graphviz label") {
  auto labelled = compile([](const Tensor& x) {
    const Scope scope(R"(a"b\c)");
    return -x;
  });
  CHECK(to_graphviz(labelled.program({TensorSpec{{2}}})).find(R"( [2]\na\"b\\c"];)") != std::string::npos);
}

TEST_CASE("a convolution takes in its batch norm, residual and activation") {
  Chooser choose(3);
  const Tensor weight = choose.tensor({8, 3, 3, 8}), gain = choose.tensor({8});
  auto block = compile([&](const Tensor& x) {
    return relu(batch_norm(conv2d(x, weight, {.padding = 1}), gain, gain, gain, gain + 2) + x);
  });
  CHECK(block.program({{{1, 4, 4, 8}}}).steps.size() == 1);
}

TEST_CASE("a 1x1 convolution and its gradients run below an enlargement") {
  Chooser choose(4);
  const Tensors inputs{choose.tensor({2, 6, 10, 16}), choose.tensor({2, 3, 5, 64}), choose.tensor({8, 1, 1, 80})};
  const auto function = [](const Tensors& x) {
    return grad(sum(sin(conv2d(concat({x[0], resize_bilinear(x[1], 6, 10)}, 3), x[2]))), x);
  };
  auto moved = compile(function), plain = compile(function, {.optimize = false});
  CHECK(multiply_adds(moved.program(specs_of(inputs))) * 80 ==
        multiply_adds(plain.program(specs_of(inputs))) * (16 + 64 / 4));
  const Tensors got = moved(inputs), wanted = plain(inputs);
  for (size_t i = 0; i < got.size(); ++i) CHECK(largest_error(got[i], wanted[i]) < 1e-5);
}

TEST_CASE("a maximum's gradient finds a bfloat16 value that was computed in the same loop") {
  const Tensor x = Chooser(5).tensor({50, 33}, DType::bfloat16), y = exp(x) * 1.7;
  CHECK(sum(widen(grad(sum(amax(y, {1})), {y})[0])).item() == doctest::Approx(50).epsilon(0.01));
}

TEST_CASE("misuse inside compile is named") {
  const Tensor state = number(1);
  CHECK_THROWS_WITH(compile([&](const Tensor& x) { return x * state.item(); })(state),
                    Contains("read inside `compile`"));
  CHECK_THROWS_WITH(compile([](const Tensor& x) { assign(x, x + 1); })(state), Contains("from outside"));
  CHECK_THROWS_WITH(compile([&] { assign({state, state}, {state, state}); })(), Contains("twice"));
  CHECK_THROWS_WITH(commit_only_if(state), Contains("outside `compile`"));
  CHECK_THROWS_WITH(assign(state, ones({2})), Contains("float32 [2]"));
  Tensor escaped;
  compile([&](const Tensor& x) { return escaped = x + 1; })(state);
  CHECK_THROWS_WITH(escaped.item(), Contains("used outside"));
}

TEST_CASE("FOVEA_DEBUG_NAN names the first op that made a NaN") {
  auto function = compile([](const Tensor& x) {
    const Scope scope("decoder.head");
    return exp(sqrt(x - 2)) + 1;
  });
  setenv("FOVEA_DEBUG_NAN", "1", 1);
  CHECK_THROWS_WITH(function(number(1)), "the first NaN was made by `fused sqrt over [1]` in decoder.head");
  CHECK(function(number(2)).item() == 2);
  unsetenv("FOVEA_DEBUG_NAN");
}
