// The tuned kernels, on seeded awkward shapes, against float64, which runs on definitions and Eigen's products.

#include <doctest/doctest.h>

#include <cmath>
#include <cstdlib>
#include <limits>

#include "fovea/autograd/grad.h"
#include "fovea/compiler/compile.h"
#include "fovea/cpu/parallel.h"
#include "fovea/ops/ops.h"
#include "fovea/runtime/runtime.h"
#include "tests/support/random_tensors.h"

using namespace fovea;
using testing::Chooser;
using testing::largest_error;

namespace {

using Function = std::function<Tensor(const Tensors&)>;

Tensors value_and_gradients(const Function& function, const Tensors& inputs, const Tensor& output_grad) {
  const Tensor output = function(inputs);
  Tensors results = grad({output}, {output_grad}, inputs);
  results.push_back(output);
  evaluate(results);
  return results;
}

Tensors in_float64(Tensors tensors) {
  for (Tensor& tensor : tensors) tensor = cast(tensor, DType::float64);
  evaluate(tensors);
  return tensors;
}

double tolerance(DType dtype) { return dtype == DType::float32 ? 2e-5 : 2e-2; }

void check_against_float64(Chooser& choose, const Function& function, const Tensors& inputs) {
  const TensorSpec output = function(inputs).spec();
  const Tensor output_grad = choose.tensor(output.shape, output.dtype);
  const Tensors got = value_and_gradients(function, inputs, output_grad);
  const Tensors wanted = value_and_gradients(function, in_float64(inputs), in_float64({output_grad})[0]);
  for (size_t i = 0; i < got.size(); ++i) {
    CAPTURE(i);
    CHECK(largest_error(got[i], wanted[i]) < tolerance(inputs[0].dtype()));
  }
}

std::string program_text(const Function& function, const Tensors& inputs) {
  return to_string(Compiled([&](const Tensors& x) { return Tensors{function(x)}; }).program(specs_of(inputs)));
}

DType narrow_type(Chooser& choose) { return choose.coin() ? DType::float32 : DType::bfloat16; }

struct RandomConvolution {
  ConvOptions options;
  Tensors inputs;

  RandomConvolution(Chooser& choose, int64_t side, int64_t kernel, int64_t width, int64_t outputs, ConvOptions settings)
      : options(settings) {
    const int64_t reach = std::max<int64_t>(options.dilation.height * (kernel - 1) + 1 - 2 * options.padding.height, 1);
    const auto size = [&] { return reach + choose.between(side / 2, side); };
    inputs = {choose.tensor({choose.between(1, 3), size(), size(), width * options.groups}, narrow_type(choose)),
              choose.tensor({outputs * options.groups, kernel, kernel, width}),
              choose.tensor({outputs * options.groups})};
  }

  static RandomConvolution any(Chooser& choose) {
    const ConvOptions options{.stride = choose.among({1, 1, 2, 3}),
                              .padding = choose.between(0, 3),
                              .dilation = choose.among({1, 1, 2, 3}),
                              .groups = choose.among({1, 1, 1, 2, 4})};
    return {choose,
            7,
            choose.among({1, 2, 3, 3, 5}),
            choose.among({1, 2, 3, 4, 8, 17, 40}),
            choose.among({1, 4, 8, 19, 70}),
            options};
  }

  std::string text() const {
    return fmt::format("{} {}", inputs[0].dtype(),
                       to_string(ConvGeometry::of(inputs[0].shape(), inputs[1].shape(), options)));
  }

  void check(Chooser& choose) const {
    INFO(text());
    check_against_float64(
        choose, [&](const Tensors& x) { return conv2d(x[0], x[1], x[2], options); }, inputs);
  }

  // With no gradient to keep values for, a residual and an activation join the convolution.
  void check_epilogue(Chooser& choose) const {
    INFO(text());
    const TensorSpec output = conv2d(inputs[0], inputs[1], options).spec();
    Tensors all = inputs;
    all.push_back(choose.tensor(output.shape, output.dtype));
    all.push_back(choose.tensor({output.shape[3]}));
    const int activation = choose.between(0, 2);
    const auto function = [&](const Tensors& x) {
      const Tensor sum = conv2d(x[0], x[1], x[2], options) + x[3];
      return activation == 0 ? relu(sum) : activation == 1 ? prelu(sum, x[4]) : gelu(sum);
    };
    CHECK(largest_error(function(all), function(in_float64(all))) < tolerance(output.dtype));
  }
};

}  // namespace

TEST_CASE("dense and grouped convolutions") {
  Chooser choose(1);
  for (int round = 0; round < 120; ++round) RandomConvolution::any(choose).check(choose);
  for (int round = 0; round < 40; ++round) RandomConvolution::any(choose).check_epilogue(choose);
}

TEST_CASE("convolutions that are deep or large enough to be split into blocks") {
  Chooser choose(2);
  for (int round = 0; round < 3; ++round) {
    for (const auto& convolution : {RandomConvolution(choose, 6, 1, 1300, 70, {}),
                                    RandomConvolution(choose, 5, 3, 150, 400, {.padding = 1, .dilation = 2}),
                                    RandomConvolution(choose, 50, 1, 24, 40, {}),
                                    RandomConvolution(choose, 40, 7, 3, 16, {.stride = 4, .padding = 3})}) {
      convolution.check(choose);
      convolution.check_epilogue(choose);
    }
  }
}

TEST_CASE("a deep transposed convolution whose kernel is smaller than its stride") {
  Chooser choose(14);
  check_against_float64(choose,
                        [](const Tensors& x) { return conv_transpose2d(x[0], x[1], {}, {.stride = 2, .padding = 1}); },
                        {choose.tensor({1, 3, 3, 600}), choose.tensor({600, 1, 1, 8})});
}

TEST_CASE("an exception in a task reaches the caller, and the threads go on working") {
  CHECK_THROWS_WITH(cpu::parallel_for(64,
                                      [](int64_t task) {
                                        if (task % 9 == 8) fail("no luck");
                                      }),
                    "no luck");
  std::vector<int> done(64);
  cpu::parallel_for(64, [&](int64_t task) { ++done[task]; });
  CHECK(done == std::vector(64, 1));
}

TEST_CASE("3x3 convolutions that are worth Winograd's transforms") {
  Chooser choose(3);
  for (int round = 0; round < 16; ++round) {
    const RandomConvolution convolution(choose, choose.among({14, 30}), 3, choose.among({32, 50, 96}),
                                        choose.among({32, 45, 80}),
                                        {.padding = choose.between(0, 2), .groups = choose.among({1, 1, 2})});
    convolution.check(choose);
    convolution.check_epilogue(choose);
  }
}

TEST_CASE("Winograd's tiles interleave under a dilation") {
  Chooser choose(15);
  for (int round = 0; round < 10; ++round) {
    const HeightWidth dilation{choose.between(1, 3), choose.between(2, 4)};
    const ConvOptions options{.padding = {choose.between(0, 4), choose.between(0, 4)}, .dilation = dilation};
    const Tensors inputs{choose.tensor({2, choose.between(20, 30), choose.between(20, 30), 40}),
                         choose.tensor({choose.among({48, 67}), 3, 3, 40})};
    const Function layer = [&](const Tensors& x) { return conv2d(x[0], x[1], options); };
    CHECK(program_text(layer, inputs).find("winograd") != std::string::npos);
    check_against_float64(choose, layer, inputs);
  }
}

TEST_CASE("wide 1x1 convolutions multiply pixels in pairs") {
  Chooser choose(16);
  for (int round = 0; round < 10; ++round) {
    const int stride = choose.among({1, 1, 2});
    RandomConvolution convolution(choose, 1, 1, choose.among({320, 448, 832}), choose.among({192, 320, 832}),
                                  {.stride = stride});
    convolution.inputs[0] = choose.tensor(
        {choose.between(1, 2), stride * choose.between(11, 15), stride * 13, convolution.inputs[1].size(3)});
    const Function layer = [&](const Tensors& x) { return conv2d(x[0], x[1], convolution.options); };
    CHECK(program_text(layer, convolution.inputs).find("paired") != std::string::npos);
    convolution.check(choose);
    convolution.check_epilogue(choose);
  }
}

TEST_CASE("a NaN stays within its image, and within its row of a matrix or a sequence") {
  Chooser choose(17);
  const Tensor weight = choose.tensor({256, 256});
  for (const Shape& shape : {Shape{2, 11, 13, 256}, Shape{1, 286, 256}, Shape{286, 256}}) {
    std::vector<float> values = choose.tensor(shape).to_vector();
    const std::vector<float> clean = linear(Tensor::from(values, shape), weight).to_vector();
    const size_t half = values.size() / 2;  // after an odd number of rows
    values[half - 1] = std::numeric_limits<float>::quiet_NaN();
    const std::vector<float> spoilt = linear(Tensor::from(values, shape), weight).to_vector();
    CHECK(std::isnan(spoilt[half - 1]));
    CHECK(std::equal(clean.begin() + half, clean.end(), spoilt.begin() + half));
  }
}

TEST_CASE("GELU and its slope are close to float64's over their whole range") {
  const Tensor x =
      concat({arange(48001) / 2000 - 12, Tensor::from<float>({-1e30F, -1e4F, -20, 1e-20F, 1e4F, 1e30F}, {6})}, 0);
  evaluate({x});
  const Function layer = [](const Tensors& in) { return gelu(in[0]); };
  const Tensors got = value_and_gradients(layer, {x}, ones_like(x));
  const Tensors wanted = value_and_gradients(layer, in_float64({x}), in_float64({ones_like(x)})[0]);
  for (const int i : {0, 1})
    CHECK(amax(abs(cast(got[i], DType::float64) - wanted[i]) / maximum(abs(wanted[i]), 1.0)).item() < 4e-7);
}

TEST_CASE("narrow groups that share a panel") {
  Chooser choose(13);
  for (int round = 0; round < 12; ++round) {
    const int64_t width = choose.among({4, 8, 16, 32});
    const RandomConvolution convolution(choose, choose.among({3, 12}), 3, width, width,
                                        {.stride = choose.between(1, 2), .padding = 1, .groups = 16});
    convolution.check(choose);
    convolution.check_epilogue(choose);
  }
}

TEST_CASE("depthwise convolutions") {
  Chooser choose(4);
  for (int round = 0; round < 60; ++round) {
    const RandomConvolution convolution(choose, 12, choose.among({3, 3, 3, 2, 5}), 1, 1,
                                        {.stride = choose.among({1, 1, 2}),
                                         .padding = choose.between(0, 4),
                                         .dilation = choose.among({1, 1, 2, 6}),
                                         .groups = choose.among({2, 16, 37})});
    convolution.check(choose);
    convolution.check_epilogue(choose);
  }
}

TEST_CASE("depthwise convolutions whose axes differ") {
  Chooser choose(18);
  for (int round = 0; round < 20; ++round) {
    const ConvOptions options{.padding = {choose.between(0, 3), choose.between(0, 3)},
                              .dilation = {choose.between(1, 2), choose.between(1, 3)},
                              .groups = 43};
    check_against_float64(choose, [&](const Tensors& x) { return conv2d(x[0], x[1], options); },
                          {choose.tensor({2, 11, choose.between(13, 22), 43}, narrow_type(choose)),
                           choose.tensor({43, choose.among({1, 3, 5}), choose.among({1, 3, 3, 4}), 1})});
  }
}

TEST_CASE("matrix products") {
  Chooser choose(5);
  for (int round = 0; round < 40; ++round) {
    const auto size = [&] { return choose.among({1, 7, 65, 300}); };
    const int64_t batch = choose.between(1, 2), rows = size(), depth = size(), columns = size();
    const MatmulOptions options{choose.coin(), choose.coin()};
    const DType dtype = narrow_type(choose);
    const Tensors inputs{
        choose.tensor(options.transpose_a ? Shape{batch, depth, rows} : Shape{batch, rows, depth}, dtype),
        choose.tensor(options.transpose_b ? Shape{columns, depth} : Shape{depth, columns}, dtype)};
    check_against_float64(
        choose, [&](const Tensors& x) { return matmul(x[0], x[1], options); }, inputs);
  }
}

TEST_CASE("attention") {
  Chooser choose(6);
  for (int round = 0; round < 20; ++round) {
    const int heads = choose.between(1, 3);
    const int64_t batch = choose.between(1, 2), channels = heads * choose.among({5, 32, 70});
    const Shape keys{batch, choose.among({2, 49, 64, 130, 401}), channels};
    const DType dtype = narrow_type(choose);
    check_against_float64(choose, [&](const Tensors& x) { return attention(x[0], x[1], x[2], heads); },
                          {choose.tensor({batch, choose.among({1, 50, 400}), channels}, dtype),
                           choose.tensor(keys, dtype), choose.tensor(keys, dtype)});
  }
}

TEST_CASE("layer and batch norm") {
  Chooser choose(7);
  for (int round = 0; round < 20; ++round) {
    const int64_t channels = choose.among({5, 64, 70, 600});
    const Tensors inputs{choose.tensor({3, choose.among({3, 17, 300}), channels}, narrow_type(choose)),
                         choose.tensor({channels}), choose.tensor({channels})};
    check_against_float64(
        choose, [](const Tensors& x) { return layer_norm(x[0], x[1], x[2]); }, inputs);
    check_against_float64(
        choose, [](const Tensors& x) { return batch_norm_training(x[0], x[1], x[2]).output; }, inputs);
  }
}

TEST_CASE("a large mean does not swamp a batch's variance") {
  const Tensor x = Chooser(8).tensor({20000, 3}) + 3000;
  const auto variance = [](const Tensor& values) {
    const Tensor one = ones({3}, values.dtype());
    return batch_norm_training(values, one, one).unbiased_variance;
  };
  evaluate({x});
  CHECK(largest_error(variance(x), variance(cast(x, DType::float64))) < 1e-3);
}

TEST_CASE("pooling gives each window's gradient to one pixel, also across a tall image's bands") {
  const Tensor x = floor(3 * Chooser(9).tensor({2, 70, 9, 19}));
  const Tensor pooled = max_pool2d(x, {.kernel = 3, .stride = 2, .padding = 1});
  const Tensor shares = grad(sum(pooled), {x})[0];
  CHECK(sum(shares).item() == pooled.count());
  CHECK(sum(shares * x).item() == sum(pooled).item());
}

TEST_CASE("strided sums and maxima equal a plain loop's") {
  Chooser choose(10);
  for (int round = 0; round < 80; ++round) {
    Shape shape{choose.between(1, 3), choose.among({1, 3, 40}), choose.among({1, 5, 33}),
                choose.among({1, 3, 64, 700})};
    if (shape.count() > 200000) shape[1] = 2;
    Axes axes;
    Shape kept = shape, narrow = shape;
    for (int axis = 0; axis < 4; ++axis) {
      if (choose.coin()) axes.push_back(axis), kept[axis] = 1;
      if (choose.coin()) narrow[axis] = 1;
    }
    const Tensor x = choose.tensor(shape), y = choose.tensor(narrow);
    const std::vector<float> xs = x.to_vector(), ys = y.to_vector();
    std::vector<double> products(xs.size()), sums(kept.count()), maxima(kept.count(), -10);
    const Strides strides = contiguous_strides(shape),
                  y_strides = broadcast_layout({narrow, contiguous_strides(narrow)}, shape).strides,
                  kept_strides = broadcast_layout({kept, contiguous_strides(kept)}, shape).strides;
    for (size_t i = 0; i < xs.size(); ++i) {
      int64_t in_y = 0, in_kept = 0;
      for (int axis = 0; axis < 4; ++axis) {
        const int64_t index = i / strides.begin()[axis] % shape.begin()[axis];
        in_y += index * y_strides.begin()[axis];
        in_kept += index * kept_strides.begin()[axis];
      }
      products[i] = double{xs[i]} * ys[in_y] + 2;
      sums[in_kept] += products[i];
      maxima[in_kept] = std::max(maxima[in_kept], products[i]);
    }
    const Tensor product = x * y + 2;
    const Tensors got{product, sum(product, axes, KeepAxes::yes), amax(product, axes, KeepAxes::yes)};
    evaluate(got);
    INFO(fmt::format("{} by {} over {}", shape, narrow, axes));
    CHECK(largest_error(got[0], Tensor::from(products, shape)) < 1e-6);
    CHECK(largest_error(got[1], Tensor::from(sums, kept)) < 1e-6);
    CHECK(largest_error(got[2], Tensor::from(maxima, kept)) < 1e-6);
  }
}

TEST_CASE("Eigen alone is a complete path") {
  setenv("FOVEA_CPU_KERNELS", "eigen", 1);
  Chooser choose(11);
  for (int round = 0; round < 20; ++round) RandomConvolution::any(choose).check(choose);
  auto layer = compile([](const Tensor& x) { return conv2d(x, ones({4, 3, 3, 4}) * sum(x)); });
  CHECK(to_string(layer.program({{{1, 5, 5, 4}}})).find("pack") == std::string::npos);
  unsetenv("FOVEA_CPU_KERNELS");
  CHECK(to_string(layer.program({{{1, 6, 6, 4}}})).find("pack") != std::string::npos);
}

TEST_CASE("any number of threads gives the same results, and one number always the same bits") {
  const int usual = thread_count();
  Chooser choose(12);
  for (RandomConvolution convolution :
       {RandomConvolution(choose, 40, 3, 48, 80, {.padding = 1}), RandomConvolution(choose, 20, 1, 320, 384, {}),
        RandomConvolution(choose, 30, 3, 64, 70, {.stride = 2})}) {
    convolution.inputs[0] = choose.tensor(convolution.inputs[0].shape());
    const Function layer = [&](const Tensors& x) { return conv2d(x[0], x[1], x[2], convolution.options); };
    const Tensor output_grad = choose.tensor(layer(convolution.inputs).shape());
    const Tensors wanted = value_and_gradients(layer, convolution.inputs, output_grad);
    for (const int threads : {1, 3, 16}) {
      set_thread_count(threads);
      const Tensors got = value_and_gradients(layer, convolution.inputs, output_grad);
      const Tensors again = value_and_gradients(layer, convolution.inputs, output_grad);
      CHECK(largest_error(got.back(), wanted.back()) == 0);  // Only sums over pixels depend on the threads.
      for (size_t i = 0; i < got.size(); ++i) {
        CHECK(largest_error(got[i], wanted[i]) < 1e-5);
        CHECK(largest_error(got[i], again[i]) == 0);
      }
    }
  }
  set_thread_count(usual);
}
