// Kernels that compete in the tuner. Any of them may win on some GPU, so each is checked in turn.

#include <regex>

#include "fovea/autograd/grad.h"
#include "fovea/compiler/compile.h"
#include "fovea/ops/ops.h"
#include "tests/cuda/devices.h"
#include "tests/support/noise.h"

namespace fovea::testing {
namespace {

Tensors noise_of(const std::vector<Shape>& shapes, DType dtype) {
  Tensors tensors;
  for (const Shape& shape : shapes) tensors.push_back(cast(noise(tensors.size(), shape), dtype));
  return tensors;
}

// Runs the function with the usual kernels, then with every step's first rival, and so on. `inputs` are on the CPU.
void check_each_rival(Device device, const Compiled::Function& function, const Tensors& inputs, int rivals,
                      double tolerance) {
  const Tensors expected = function(mapped(inputs, [](const Tensor& x) { return cast(x, DType::float64); }));
  const Tensors given = mapped(inputs, [&](const Tensor& x) { return x.to(device); });
  simulation() = {.own_kernel_ms = 10};  // the tuner does not repeat so slow a kernel
  Compiled(function).program(specs_of(given));
  simulation() = {};
  Backend& backend = backend_for(device);
  const std::string timed = backend.kernel_choices();
  const std::regex contest(R"(\d+( .*the usual kernel))");
  REQUIRE(std::regex_search(timed, contest));

  std::vector<std::vector<float>> previous;
  for (int choice = 0; choice <= rivals; ++choice) {
    CAPTURE(choice);
    backend.restore_kernel_choices(std::regex_replace(timed, contest, std::to_string(choice) + "$1"));
    Compiled compiled(function);
    const auto run = [&] { return mapped(compiled.run(given), [](const Tensor& x) { return x.to_vector(); }); };
    const std::vector<std::vector<float>> got = run();
    for (size_t i = 0; i < got.size(); ++i) {
      CAPTURE(i);
      CHECK(relative_error(Tensor::from(got[i], expected[i].shape()), expected[i]) < tolerance);
    }
    CHECK((run() == got));
    CHECK((got != previous));  // another order of addition shows that another kernel ran
    previous = got;
  }
  backend.restore_kernel_choices(timed);
}

// Batch norm's statistics and gradient sums, which have loops attached, and a sum and a maximum for each image.
Tensors sums_over_pixels(const Tensors& x) {
  Tensors results;
  for (size_t i = 0; i < x.size(); i += 3) {
    const Tensor image = widen(x[i]), gain = widen(x[i + 2]);
    const Tensor normed = batch_norm_training(x[i], gain, gain).output;
    append(results, grad({normed}, {x[i + 1]}, {gain}));
    append(results, {sum(image * image, {1, 2}), amax(image, {1, 2})});
  }
  return results;
}

// The rivals differ between few pixels, more than 4,096 and more than 32,768.
void check_sums_over_pixels(Device device, DType dtype) {
  std::vector<Shape> shapes;
  for (const Shape& image : {Shape{2, 13, 21, 72}, {3, 19, 17, 5}, {1, 67, 63, 12}, {1, 181, 183, 8}})
    append(shapes, {image, image, {image[3]}});
  check_each_rival(device, sums_over_pixels, noise_of(shapes, dtype), 2, 1e-4);
}
TEST_CASE("every layout of a sum over pixels agrees with the CPU") {
  check_sums_over_pixels(simulate_with_guards(kSmallGpu), DType::float32);
  check_sums_over_pixels(simulate_with_guards(kWideGpu), DType::bfloat16);
  check_kernels_compile();
}
GPU_TEST_CASE("every layout of a sum over pixels agrees with the CPU") {
  for (const DType dtype : {DType::float32, DType::bfloat16}) check_sums_over_pixels(Device::cuda(), dtype);
}

Tensor weight_grad(const Tensor& image, const Tensor& incoming) {
  const ConvGeometry sizes = ConvGeometry::of(image.shape(), {incoming.size(3), 1, 1, image.size(3)}, {});
  return apply<ConvolutionWeightGrad>({image, incoming}, sizes, accumulation_type(image.dtype()));
}

Tensors weight_grads(const Tensors& x) {
  Tensors results;
  for (size_t i = 0; i < x.size(); i += 2) results.push_back(weight_grad(x[i], x[i + 1]));
  return results;
}

// Tiles that overhang on every side, fewer pixels than one term has, and enough for blocks to split them.
void check_weight_grads(Device device) {
  std::vector<Shape> shapes;
  for (int layer = 0; layer < 3; ++layer) {
    append(shapes, {{2, 9, 11, 72}, {2, 9, 11, 136}, {1, 1, 3, 8}, {1, 1, 3, 8}, {3, 25, 23, 40}, {3, 25, 23, 24}});
  }
  const Tensors inputs = noise_of(shapes, DType::bfloat16);
  check_each_rival(device, weight_grads, inputs, 1, 1e-5);
  const Specs specs = mapped(inputs, [&](const Tensor& x) { return x.to(device).spec(); });
  CHECK(Compiled(weight_grads).program(specs).steps.size() == 3);
}
TEST_CASE("weight gradients of one shape are one step, and both its forms agree with the CPU") {
  check_weight_grads(simulate_with_guards(kWideGpu));
  check_kernels_compile();
}
GPU_TEST_CASE("weight gradients of one shape are one step") { check_weight_grads(Device::cuda()); }

// From one term to enough for blocks to split them, tiles that overhang, windows that leave the image, and epilogues.
void check_small_products(Device device) {
  const Compiled::Function convolve = [](const Tensors& x) {
    const ConvOptions uneven{.stride = {2, 1}, .padding = {1, 2}, .dilation = {1, 2}};
    return Tensors{conv2d(x[0], x[1]),
                   relu(conv2d(x[2], x[3], widen(x[4])) + x[5]),
                   relu(conv2d(x[6], x[7], widen(x[8]), uneven)),
                   conv2d(x[9], x[10], {.padding = 1}),
                   conv2d(x[11], x[12], widen(x[8])),
                   prelu(conv2d(x[9], x[10], {.stride = 2}), widen(x[13]))};
  };
  const std::vector<Shape> shapes = {
      {1, 1, 1, 8},   {8, 1, 1, 8}, {2, 5, 7, 136}, {72, 1, 1, 136}, {72},           {2, 5, 7, 72},  {2, 7, 6, 24},
      {40, 2, 3, 24}, {40},         {1, 5, 3, 264}, {24, 3, 3, 264}, {3, 11, 9, 56}, {40, 1, 1, 56}, {24}};
  check_each_rival(device, convolve, noise_of(shapes, DType::bfloat16), 1, 1e-2);
}
TEST_CASE("small products agree with the CPU") {
  check_small_products(simulate_with_guards(kWideGpu));
  check_kernels_compile();
}
GPU_TEST_CASE("small products agree with the CPU") { check_small_products(Device::cuda()); }

TEST_CASE("a batch of weight gradients is one launch only where that is faster") {
  for (const bool library_wins : {false, true}) {
    simulation() = {.own_kernel_ms = library_wins ? 1.1 : 0.9};
    const Device device = simulate(kSmallGpu);
    const Tensors inputs = mapped(noise_of(std::vector(4, Shape{1, 2, 3, 8}), DType::bfloat16),
                                  [&](const Tensor& x) { return x.to(device); });
    Compiled compiled(weight_grads);
    compiled.program(specs_of(inputs));
    simulation().library_calls = 0;
    compiled.run(inputs);
    CHECK(simulation().library_calls == (library_wins ? 2 : 0));
  }
  simulation() = {};
  take_kernels_seen();
}

TEST_CASE("no weight gradient is put off beyond a sum over ranks that reads it") {
  struct Unused final : Communicator {
    void sum(const void* /*input*/, void* /*output*/, const TensorSpec& /*spec*/, void* /*stream*/) override {}
  };
  Compiled buckets([](const Tensors& x) {
    constexpr size_t kTwoGradients = sizeof(float) * 2 * 8 * 8;
    Tensors gradients = weight_grads(x);
    std::ranges::reverse(gradients);
    return all_reduce_gradients(gradients, {std::make_shared<Unused>()}, kTwoGradients);
  });
  const Program& program = buckets.program(Specs(8, {{1, 2, 3, 8}, DType::bfloat16, simulate(kSmallGpu)}));
  CHECK(
      names_of_steps(program).starts_with("conv2d_weight_grad concat all_reduce conv2d_weight_grad concat all_reduce"));
  take_kernels_seen();
}

}  // namespace
}  // namespace fovea::testing
