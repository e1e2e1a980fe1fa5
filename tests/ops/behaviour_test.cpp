// What the op table cannot hold: errors, types, special values, bits and memory.

#include <doctest/doctest.h>

#include <cmath>

#include "fovea/autograd/grad.h"
#include "fovea/autograd/gradcheck.h"
#include "fovea/compiler/compile.h"
#include "fovea/nn/losses.h"
#include "fovea/ops/ops.h"
#include "fovea/runtime/runtime.h"
#include "tests/support/noise.h"
#include "tests/support/outliers.h"

namespace fovea::testing {
namespace {

using doctest::Approx;
using doctest::Contains;
using Ints = std::vector<int32_t>;

Tensor ints(const Ints& values) { return Tensor::from(values, {std::ssize(values)}); }
Tensor floats(uint64_t seed, const Shape& shape, double low = -1, double high = 1) {
  return cast(noise(seed, shape, low, high), DType::float32).to(Device::cpu());
}

TEST_CASE("an index out of range is an error that names the op") {
  const Tensor x = ones({4, 3});
  for (const int bad : {4, -1, INT32_MAX, INT32_MIN}) {
    const Tensor indices = ints({0, bad}), column = reshape(indices, {2, 1});
    const std::string rest = fmt::format(": index {} is out of range; it must be 0 to 3", bad);
    CHECK_THROWS_WITH(take(x, indices, 0).to_vector(), ("take" + rest).c_str());
    CHECK_THROWS_WITH(grad(sum(take(x, indices, 0)), {x})[0].to_vector(), ("take" + rest).c_str());
    CHECK_THROWS_WITH(gather(x, column, 0).to_vector(), ("gather" + rest).c_str());
    CHECK_THROWS_WITH(scatter_add(x, column, ones({2, 3}), 0).to_vector(), ("scatter_add" + rest).c_str());
    CHECK_THROWS_WITH(one_hot(indices, 4).to_vector(), ("one_hot" + rest).c_str());
    CHECK_THROWS_WITH(cross_entropy(ones({2, 4}), indices).item(), ("cross_entropy" + rest).c_str());
  }
  auto lookup = compile([&](const Tensor& indices) { return sum(take(x, indices, 0)); });
  CHECK_THROWS_WITH(lookup(ints({9})), Contains("index 9"));
  CHECK(lookup(ints({3})).item() == 3);
}

TEST_CASE("mistakes in shapes and types say what to do") {
  const Tensor x = ones({4, 3}), first = ones({2, 3, 8, 8});
  CHECK_THROWS_WITH(take(x, ones({2}), 0), Contains("cast(x, DType::int32)"));
  CHECK_THROWS_WITH(take(ones({0, 3}), ints({0}), 0), Contains("nothing for indices"));
  CHECK_THROWS_WITH(gather(x, ints({0}), 0), Contains("must have the rank of [4, 3]"));
  CHECK_THROWS_WITH(cross_entropy(x, ints({0, 1, 2})), Contains("without its last axis"));
  CHECK_THROWS_WITH(squeeze(x, 1), Contains("does not have size 1"));
  CHECK_THROWS_WITH(slice(x, 0, 0, 4, -1), Contains("`flip`"));
  CHECK_THROWS_WITH(pad(x, 1, 3, 0, PadMode::reflect), Contains("too short"));
  CHECK_THROWS_WITH(arange(0, 5, 0), Contains("may not be 0"));
  CHECK_THROWS_WITH(attention(first, first, first, 2, ones({5, 5})), Contains("attention's mask"));
  CHECK_THROWS_WITH(conv2d(first, ones({5, 3, 3, 3})), Contains("permute(x, {0, 2, 3, 1})"));
  CHECK_THROWS_WITH(conv_transpose2d(first, ones({3, 3, 3, 5})), Contains("channels-last"));
  CHECK_THROWS_WITH(batch_norm_training(first, ones({3}), ones({3})), Contains("channels-last"));
  CHECK_THROWS_WITH(grid_sample(first, ones({2, 2, 4, 4})), Contains("channels-last"));
}

TEST_CASE("int32 stays whole where it can, and is never cut off unasked") {
  const Tensor x = ints({-7, 2, 16'777'217});
  CHECK((x * 3 + 1).to_vector<int32_t>() == Ints{-20, 7, 50'331'652});
  CHECK(equal(x, 16'777'216).to_vector<int32_t>() == Ints{0, 0, 0});
  CHECK(floor_divide(x, 2).to_vector<int32_t>() == Ints{-4, 1, 8'388'608});
  CHECK(remainder(x, 3).to_vector<int32_t>() == Ints{2, 2, 2});
  CHECK((x < 2.5).to_vector<int32_t>() == Ints{1, 1, 0});
  CHECK(sum(x).to_vector<int32_t>() == Ints{16'777'212});
  for (const Tensor& whole :
       {x - x, x < 2, abs(x), sum(x), amin(x), cumsum(x, 0), clamp(x, 0, 5), argmax(x * 0.5, 0)}) {
    CHECK(whole.dtype() == DType::int32);
  }
  CHECK((x * 0.5).to_vector()[0] == -3.5F);
  CHECK((x / 2).to_vector()[0] == -3.5F);
  CHECK(mean(ints({1, 2})).item() == 1.5);
  CHECK(where(x < 0, 0, -INFINITY).to_vector()[1] == -INFINITY);
  CHECK((x * ones({3}, DType::bfloat16)).dtype() == DType::bfloat16);
  CHECK_THROWS_WITH(ones({1}, DType::uint8) + x, Contains("no arithmetic"));
}

TEST_CASE("infinities and NaNs give what they give in PyTorch") {
  CHECK(argmax(Tensor::from({1.F, NAN, 5.F, NAN}, {4}), 0).item() == 1);
  CHECK(argmax(full({{3}}, -INFINITY), 0).item() == 0);
  CHECK(logsumexp(full({{3}}, -INFINITY), {0}).item() == -INFINITY);
  CHECK(logsumexp(Tensor::from({INFINITY, 1.F}, {2}), {0}).item() == INFINITY);
  const Tensor logits = Tensor::from({-INFINITY, 1e4F, 1e4F}, {1, 3}), loss = cross_entropy(logits, ints({1}));
  CHECK(loss.item() == Approx(std::log(2)));
  CHECK(relative_error(grad(loss, {logits})[0], Tensor::from({0.F, -0.5F, 0.5F}, {1, 3})) < 1e-6);
}

TEST_CASE("a point far outside the image samples zero, and one that is NaN gives NaN") {
  const Tensor image = full({{1, 2, 2, 1}}, INFINITY);
  const Tensor grid = Tensor::from({1e30F, 0.F, 0.F, -5e9F, NAN, 0.F}, {1, 1, 3, 2});
  for (const bool tuned : {true, false}) {
    const auto function = [&](const Tensor& x) {
      const Tensor y = grid_sample(x, grid);
      return Tensors{y, grad({y}, {ones_like(y)}, {x})[0]};
    };
    const Tensors results = compile(function, {.tuned_kernels = tuned})(image);
    const std::vector<float> sampled = results[0].to_vector();
    CHECK((sampled[0] == 0 && sampled[1] == 0 && std::isnan(sampled[2])));
    CHECK(results[1].to_vector() == std::vector<float>(4, 0));
  }
}

TEST_CASE("scattering gives the same bits on any number of threads") {
  const Tensor rows = floats(0, {50, 40}), indices = cast(noise(1, {5000}, 0, 50), DType::int32);
  const Tensor image = floats(2, {1, 9, 9, 20}), grid = floats(3, {1, 70, 70, 2});
  const auto gradients = [&](int threads) {
    const int before = thread_count();
    set_thread_count(threads);
    const Tensor loss = sum(take(rows, indices, 0) * floats(4, {5000, 40})) + sum(square(grid_sample(image, grid)));
    const Tensors grads = grad(loss, {rows, image});
    std::vector<float> values = concat({flatten(grads[0]), flatten(grads[1])}, 0).to_vector();
    set_thread_count(before);
    return values;
  };
  CHECK(gradients(1) == gradients(5));
}

TEST_CASE("lookups, sampling and cross-entropy need memory in proportion to their inputs and outputs") {
  const auto arena_in_inputs = [](const Specs& specs, const std::function<Tensor(const Tensors&)>& loss) {
    auto step = compile([&](const Tensors& x) {
      const Tensor value = loss(x);
      return Tensors{value, grad(value, {x[0]})[0]};
    });
    return static_cast<double>(step.program(specs).arena_bytes) / specs[0].bytes();
  };
  const TensorSpec labels{{1024}, DType::int32};
  CHECK(arena_in_inputs({{{50257, 64}}, labels}, [](const Tensors& x) { return sum(square(take(x[0], x[1], 0))); }) <
        0.1);
  CHECK(arena_in_inputs({{{1024, 50257}}, labels}, [](const Tensors& x) { return cross_entropy(x[0], x[1]); }) < 0.1);
  CHECK(arena_in_inputs({{{8, 64, 64, 64}}, {{8, 64, 64, 2}}},
                        [](const Tensors& x) { return sum(square(grid_sample(x[0], x[1]))); }) < 2.1);
}

TEST_CASE("the new ops have second derivatives") {
  const Tensor labels = ints({2, 0});
  const auto slope_of = [](const std::function<Tensor(const Tensors&)>& loss) {
    return [=](const Tensors& x) { return grad(loss(x), x).back(); };
  };
  const auto entropy = [&](const Tensors& x) { return cross_entropy(square(take(x[0], labels, 0)), labels); };
  CHECK(gradcheck(slope_of(entropy), {noise(0, {4, 3})}).failure == "");
  const auto warped = [](const Tensors& x) { return sum(square(affine_warp(x[0], x[1]))); };
  CHECK(gradcheck(slope_of(warped), {noise(0, {1, 3, 4, 2}), noise(1, {1, 2, 3})}, {.max_elements = 6}).failure == "");
}

TEST_CASE("a 1x1 convolution's bias stays whole beside a padded average") {
  const Tensor x = floats(0, {1, 3, 3, 16}), weight = floats(1, {4, 1, 1, 16}), bias = ones({4});
  const auto function = [&](const Tensor& in) { return conv2d(avg_pool2d(in, {2, 1, 1}), weight, bias); };
  CHECK(relative_error(compile(function)(x), compile(function, {.optimize = false})(x)) < 1e-5);
}

TEST_CASE("an outlier does not spoil batch norm's variance, wherever it lies") {
  for (const int64_t row : {0, 4096, 32767}) CHECK(variance_error_with_outlier(32768, row, Device::cpu()) < 2e-5);
}

TEST_CASE("flips and stepped slices are not taken for plain slices") {
  const Tensor x = arange(4);
  CHECK(flip(x, 0).to_vector() == std::vector<float>{3, 2, 1, 0});
  CHECK(concat({slice(x, 0, 0, 2, 2), slice(x, 0, 2, 4, 2)}, 0).to_vector() == std::vector<float>{0, 2});
}

}  // namespace
}  // namespace fovea::testing
