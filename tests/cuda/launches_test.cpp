// What is done so that a program takes few launches, and its branches can run side by side.

#include <algorithm>
#include <cmath>

#include "fovea/autograd/grad.h"
#include "fovea/compiler/assign.h"
#include "fovea/compiler/compile.h"
#include "fovea/cuda/graph.h"
#include "fovea/ops/ops.h"
#include "fovea/optim/gradients.h"
#include "fovea/optim/optimizer.h"
#include "tests/cuda/devices.h"
#include "tests/support/noise.h"

namespace fovea::testing {
namespace {

// Three clipped Adam steps on many tensors, the second of which is spoilt and must change nothing.
Tensors optimise(Device device, size_t& launches) {
  NamedTensors parameters;
  Tensors gradients;
  for (int i = 0; i < 70; ++i) {
    const Shape shape = {i % 10 == 0 ? 9000 + i : 1 + 7 * i, i % 3 == 0 ? 1 : 8};
    parameters.push_back({std::to_string(i), cast(noise(i, shape), DType::float32).to(device)});
    gradients.push_back(cast(noise(100 + i, shape), DType::float32).to(device));
  }
  // With the usual epsilon, Adam magnifies the rounding of a gradient that its decay nearly cancels.
  Optimizer optimizer(parameters, {.weight_decay = 0.1, .epsilon = 1e-2});
  auto step = compile([&](const Tensors& x) {
    const Tensors given(x.begin() + 1, x.end());
    commit_only_if(all_finite(x[0], given));
    optimizer.update(clip_gradients(given, 10), 0.01);
    return gradient_norm(given);
  });
  Tensors inputs = gradients, results;
  inputs.insert(inputs.begin(), Tensor());
  for (const float loss : {1.0F, NAN, 2.0F}) {
    inputs[0] = Tensor::from<float>({loss}, {}, device);
    results = {step(inputs)};
  }
  launches = step.program(specs_of(inputs)).steps.size();
  for (const NamedTensor& parameter : parameters) results.push_back(parameter.tensor);
  return results;
}

void check_batches(Device device) {
  size_t launches = 0, unbatched = 0;
  const Tensors got = optimise(device, launches), expected = optimise(Device::cpu(), unbatched);
  for (size_t i = 0; i < got.size(); ++i) CHECK(relative_error(got[i], expected[i]) < 1e-5);
  CHECK(unbatched >= 140);
  CHECK(launches <= 20);
}

TEST_CASE("batches of loops update many tensors in a few launches") {
  check_batches(simulate_with_guards(kWideGpu));
  check_kernels_compile();
}
GPU_TEST_CASE("batches of loops update many tensors in a few launches") { check_batches(Device::cuda()); }

// More operands than fit in the 4 KiB of parameters that a kernel had before CUDA 12.1.
void check_long_batch(Device device) {
  constexpr int kTensors = 1300;
  Tensors inputs;
  for (int i = 0; i < kTensors; ++i)
    inputs.push_back(Tensor::from(std::vector<float>(1 + 2 * (i % 3), i), {1 + 2 * (i % 3)}, device));
  Compiled halve([](const Tensors& x) { return mapped(x, [](const Tensor& one) { return one / 2; }); });
  CHECK(names_of_steps(halve.program(specs_of(inputs))) == "fused_batch");
  const Tensors halves = halve.run(inputs);
  for (int i = 0; i < kTensors; ++i) CHECK(halves[i].to_vector() == std::vector(inputs[i].count(), i / 2.0F));
}
TEST_CASE("the last loops of a program make long batches") {
  check_long_batch(simulate_with_guards(kSmallGpu));
  check_kernels_compile();
}
GPU_TEST_CASE("the last loops of a program make long batches") { check_long_batch(Device::cuda()); }

// Drop-path at a different rate in each layer, and draws of another shape and from other keys.
Tensors drop_paths(const Tensors& x) {
  Random random(x[1]), other(x[2]);
  Tensor y = x[0];
  for (int layer = 1; layer <= 5; ++layer) {
    const double kept = 1 - layer / 16.0;
    y = y + matmul(y, x[3]) * ((random.uniform({7, 1}) <= kept) / kept);
  }
  return {y, random.uniform({7, 3}), random.uniform({7, 3}), other.uniform({7, 3})};
}

void check_draws(Device device) {
  const Tensors on_cpu = {cast(noise(1, {7, 4}), DType::float32), random_keys({1, 2, 3, 4, 5, 6, 7}), random_keys({8}),
                          cast(noise(2, {4, 4}), DType::float32)};
  const Tensors on_gpu = mapped(on_cpu, [&](const Tensor& x) { return x.to(device); });
  Compiled compiled(drop_paths);
  const Tensors got = compiled.run(on_gpu), expected = drop_paths(on_cpu);
  CHECK(relative_error(got[0], expected[0]) < 1e-5);
  for (size_t i = 1; i < got.size(); ++i) CHECK(got[i].to_vector() == expected[i].to_vector());
  const auto draws = [](const Step& step) { return step.primitive->name() == "random_uniform"; };
  CHECK(std::ranges::count_if(compiled.program(specs_of(on_gpu)).steps, draws) == 3);
}
TEST_CASE("small draws of one shape take one launch") {
  check_draws(simulate_with_guards(kSmallGpu));
  check_kernels_compile();
}
GPU_TEST_CASE("small draws of one shape take one launch") { check_draws(Device::cuda()); }

TEST_CASE("the pieces of a transformer block take no needless launch") {
  const Device device = simulate(kWideGpu);
  const auto spec = [&](const Shape& shape, DType dtype = DType::bfloat16) { return TensorSpec{shape, dtype, device}; };
  Compiled attend([](const Tensors& x) {
    const Tensors halves = split(x[1], 2, 2);
    Tensors results = {attention(x[0], halves[0], halves[1], 1)};
    for (const Tensor& gradient : grad(results, {x[0]}, x)) results.push_back(gradient);
    return results;
  });
  CHECK(names_of_steps(attend.program({spec({1, 128, 32}), spec({1, 16, 64})})) == "attention attention_grad fused");

  Compiled mix([](const Tensors& x) {
    Tensors results = {gelu(conv2d(x[0], x[1], x[2], {.padding = 1, .groups = 8}))};
    for (const Tensor& gradient : grad(results, {x[0]}, x)) results.push_back(gradient);
    return results;
  });
  CHECK(names_of_steps(mix.program({spec({1, 4, 4, 8}), spec({8, 3, 3, 1}, DType::float32),
                                    spec({8}, DType::float32)})) == "fused conv2d conv2d conv2d_grads");
  take_kernels_seen();
}

TEST_CASE("a depthwise convolution's gradients are joined whatever the order of nodes and operands") {
  // The reverse of the order in which `grad` writes them.
  const auto gradients = [](const Tensors& x) {
    const ConvOptions options{.padding = 1, .groups = 8};
    const Tensor convolved = conv2d(x[0], x[1], options);
    const Tensors factors = operands_of(operands_of(grad({gelu(convolved)}, {x[2]}, {convolved})[0])[0]);
    const Tensor incoming = factors[1] * factors[0], of_input = conv_transpose2d(incoming, x[1], {}, options);
    const ConvGeometry geometry = ConvGeometry::of(x[0].shape(), x[1].shape(), options);
    return Tensors{of_input, apply<ConvolutionWeightGrad>({x[0], incoming}, geometry, DType::float32)};
  };
  const Device device = simulate_with_guards(kSmallGpu);
  Tensors on_cpu, on_gpu;
  for (const Shape& shape : {Shape{1, 5, 6, 8}, Shape{8, 3, 3, 1}, Shape{1, 5, 6, 8}}) {
    on_cpu.push_back(cast(noise(on_cpu.size(), shape), DType::float32));
    on_gpu.push_back(on_cpu.back().to(device));
  }
  Compiled joined(gradients);
  const Tensors got = joined.run(on_gpu), expected = gradients(on_cpu);
  for (size_t i = 0; i < got.size(); ++i) CHECK(relative_error(got[i], expected[i]) < 1e-5);
  CHECK(names_of_steps(joined.program(specs_of(on_gpu))) == "fused conv2d conv2d_grads");
  take_kernels_seen();
}

TEST_CASE("the contrast operator is one launch, and its gradient two") {
  const Device device = simulate(kWideGpu);
  Compiled weigh([](const Tensors& x) {
    Tensors results = {contrast_operator(x[0], x[1], x[2])};
    for (const Tensor& gradient : grad(results, {x[0]}, x)) results.push_back(gradient);
    return results;
  });
  const auto spec = [&](const Shape& shape) { return TensorSpec{shape, DType::float32, device}; };
  CHECK(names_of_steps(weigh.program({spec({1, 4, 4, 8}), spec({8, 3, 2, 1}), spec({8, 2, 3, 1})})) ==
        "fused_batch contrast_operator contrast_operator_grad contrast_operator_grad");
  take_kernels_seen();
}

TEST_CASE("a head on a concat of equal parts is one loop") {
  const Device device = simulate(kWideGpu);
  Compiled head([](const Tensors& x) { return Tensors{conv2d(concat({x.begin() + 1, x.end()}, 3), x[0])}; });
  Specs specs(6, {{2, 4, 4, 1}, DType::float32, device});
  specs[0].shape = {1, 1, 1, 5};
  CHECK(names_of_steps(head.program(specs)) == "fused");
  take_kernels_seen();
}

TEST_CASE("the norm of many gradients is no long chain of steps") {
  const Device device = simulate(kWideGpu);
  Compiled norm([](const Tensors& x) { return Tensors{gradient_norm(x)}; });
  CHECK(names_of_steps(norm.program(Specs(256, {{8}, DType::float32, device}))) ==
        "fused_batch fused_batch fused_batch fused");
  take_kernels_seen();
}

TEST_CASE("reusing memory does not order independent branches") {
  const Device device = simulate(kSmallGpu);
  Compiled branches([](const Tensors& x) {
    Tensors ends;
    for (const Tensor& start : x) ends.push_back(matmul(matmul(matmul(start, start), start), start));
    return ends;
  });
  const Program& program = branches.program(Specs(3, {{16, 16}, DType::float32, device}));
  std::vector<char> memory(16 << 16);
  std::vector<void*> buffers(16);
  for (size_t i = 0; i < buffers.size(); ++i) buffers[i] = &memory[i << 16];
  std::vector<cuda::Footprint> footprints;
  for (const Step& step : program.steps) footprints.push_back(cuda::Footprint::of(step, buffers));
  CHECK(cuda::dependencies(footprints) == std::vector<std::vector<int>>{{}, {0}, {1}, {}, {3}, {4}, {}, {6}, {7}});
}

}  // namespace
}  // namespace fovea::testing
