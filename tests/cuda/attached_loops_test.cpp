// Loops that run inside the kernels before and after them.

#include <algorithm>

#include "fovea/compiler/compile.h"
#include "fovea/cuda/passes.h"
#include "tests/cuda/devices.h"
#include "tests/support/noise.h"
#include "tests/support/random_graph.h"

namespace fovea::testing {
namespace {

// Values and gradients of several graphs, in one program so that their kernels compile together.
Tensors run_random_graphs(unsigned first_seed, Device device, DType dtype, std::vector<std::string>& attached) {
  constexpr unsigned kGraphs = 12;
  const DeviceScope on(device);
  Tensors inputs;
  for (unsigned seed = first_seed; seed < first_seed + kGraphs; ++seed) {
    Chooser choose(seed);
    const Shape shape{choose.between(1, 2), choose.among({1, 2, 5}), choose.among({2, 3, 8}), choose.among({3, 4, 16})};
    inputs.insert(inputs.end(), {choose.tensor(shape, dtype), choose.tensor(shape, dtype)});
  }
  Compiled graphs([&](const Tensors& x) {
    Tensors results;
    for (size_t i = 0; i < kGraphs; ++i) {
      const Tensors leaves{x[2 * i], x[2 * i + 1]};
      RandomGraph graph(first_seed + i, leaves);
      const Tensor first = graph.pick(), second = graph.pick();
      results.push_back(first);
      for (const Tensor& gradient : grad(sum(sin(first)) + sum(second * second), leaves)) results.push_back(gradient);
    }
    return results;
  });
  for (const Step& step : graphs.program(specs_of(inputs)).steps) {
    if (dynamic_cast<const cuda::WithLoops*>(step.primitive.get())) attached.push_back(to_string(step));
  }
  return graphs.run(inputs);
}

void check_random_graphs(Device device, unsigned programs) {
  std::vector<std::string> attached, on_cpu;
  for (unsigned program = 0; program < programs; ++program) {
    const Tensors got = run_random_graphs(100 * program, device, DType::float32, attached);
    const Tensors expected = run_random_graphs(100 * program, Device::cpu(), DType::float64, on_cpu);
    for (size_t i = 0; i < got.size(); ++i) {
      const size_t seed = size_t{100} * program + i / 3;
      CAPTURE(seed);
      CHECK(relative_error(got[i], expected[i], 1) < 1e-4);
    }
  }
  CHECK(attached.size() >= 5 * programs);
  const auto has_concat = [](const std::string& step) { return step.find("then concat") != std::string::npos; };
  CHECK(std::ranges::count_if(attached, has_concat) >= programs);
}

TEST_CASE("random graphs agree with the CPU") {
  check_random_graphs(simulate_with_guards(kSmallGpu, with_reference_kernels()), 3);
  check_kernels_compile();
}
GPU_TEST_CASE("random graphs agree with the CPU") { check_random_graphs(Device::cuda(), 10); }

// A residual sum with a factor for each sample, a norm, and an activation; then the norm's gradient between two loops.
Tensors around_a_norm(const Tensors& x) {
  const Tensor stream = x[0] + cast(x[1] * x[2], x[0].dtype()), normed = layer_norm(stream, x[3], x[4]);
  // Matrix products take no loop, so the loops before them give no result of the program's.
  const auto mixed = [](const Tensor& z) { return matmul(z, z, {.transpose_b = true}); };
  const Tensors gradients = grad({normed, stream}, {x[5] * 3, x[0]}, {x[0], x[1]});
  return {mixed(tanh(normed)), mixed(gradients[0]), mixed(gradients[1])};
}

void check_around_a_norm(Device device) {
  const DeviceScope on(device);
  Chooser choose(1);
  const Tensors inputs = {choose.tensor({3, 11, 328}, DType::bfloat16),
                          choose.tensor({3, 11, 328}, DType::bfloat16),
                          choose.tensor({3, 1, 1}),
                          choose.tensor({328}),
                          choose.tensor({328}),
                          choose.tensor({3, 11, 328}, DType::bfloat16)};
  Compiled joined(around_a_norm), apart(around_a_norm, {.optimize = false});
  const Tensors got = joined.run(inputs), expected = apart.run(inputs);
  for (size_t i = 0; i < got.size(); ++i) CHECK(relative_error(got[i], expected[i]) < 1e-2);
  CHECK(names_of_steps(joined.program(specs_of(inputs))) == "layer_norm layer_norm_grad matmul matmul matmul");
}

TEST_CASE("a norm and its gradient take the loops on both sides") {
  check_around_a_norm(simulate_with_guards(kSmallGpu));
  check_kernels_compile();
}
GPU_TEST_CASE("a norm and its gradient take the loops on both sides") { check_around_a_norm(Device::cuda()); }

// Each loop is one op, so that only the attaching differs between the two programs.
TEST_CASE("attaching loops changes no bit") {
  const DeviceScope on(simulate(kSmallGpu, with_reference_kernels()));
  Chooser choose(2);
  const Tensors inputs = {choose.tensor({5, 24}, DType::bfloat16), choose.tensor({5, 24}, DType::bfloat16),
                          choose.tensor({24})};
  const auto function = [](const Tensors& x) {
    return Tensors{matmul(tanh(layer_norm(x[0] * x[1], x[2], x[2])), x[0], {.transpose_b = true})};
  };
  Compiled joined(function), apart(function, {.optimize = false});
  CHECK(joined.run(inputs)[0].to_vector() == apart.run(inputs)[0].to_vector());
  CHECK(names_of_steps(joined.program(specs_of(inputs))) == "layer_norm matmul");
  take_kernels_seen();
}

// A function that ends by moving elements, and the steps that it should take.
struct Move {
  const char* steps;
  std::vector<Shape> shapes;
  std::function<Tensor(const Tensors&)> function;
};

std::vector<Move> moves() {
  using In = const Tensors&;
  const auto pyramid = [](In x) { return concat({max_pool2d(x[0], {2}), x[1], resize_bilinear(x[2], 3, 5)}, 3); };
  const auto pooled = [](const Axes& axes, int axis) {
    return [=](In x) { return concat({mean(x[0], axes, KeepAxes::yes), amax(x[0], axes, KeepAxes::yes)}, axis); };
  };
  const auto normed = [](In x) { return layer_norm(x[0], widen(x[1]), widen(x[1])); };
  const auto enlarged = [](In x) { return resize_bilinear(x[0], 4, 6); };
  const auto windows = [=](In x) { return transpose(reshape(enlarged(x), {-1, 2, 3, 2 * x[0].size(3)}), 1, 2); };
  return {
      {"max_pool2d resize_bilinear", {{2, 6, 10, 8}, {2, 3, 5, 40}, {2, 2, 2, 24}}, pyramid},
      {"max_pool2d resize_bilinear", {{2, 7, 11, 3}, {2, 3, 5, 18}, {2, 2, 2, 8}}, pyramid},
      {"max_pool2d resize_bilinear", {{1, 6, 10, 6}, {1, 3, 5, 0}, {1, 2, 2, 16}}, pyramid},
      {"max_pool2d resize_bilinear concat", {{1, 6, 10, 8}, {1, 3, 5, 24}, {1, 2, 2, 8}}, pyramid},
      {"max_pool2d",
       {{2, 6, 4, 12}, {2, 5, 2, 12}},
       [](In x) {
         return concat({max_pool2d(x[0], {2}), x[1]}, 1);
       }},
      {"fused", {{3, 5, 7, 40}}, pooled({3}, 3)},
      {"fused", {{3, 5, 7, 40}}, pooled({1, 2}, 1)},
      {"fused fused",
       {{5, 7}, {5, 12}},
       [](In x) {
         return concat({tanh(x[0]), sin(x[1])}, 1);
       }},
      {"resize_bilinear",
       {{2, 3, 2, 8}},
       [=](In x) {
         const Tensor y = enlarged(x);
         return concat({y, tanh(y), y}, 2);
       }},
      {"resize_bilinear concat",
       {{1, 3, 2, 8}, {1, 4, 6, 1}},
       [=](In x) {
         return concat({enlarged(x), x[1], x[1], x[1], x[1]}, 3);
       }},
      {"resize_bilinear", {{2, 3, 2, 8}}, windows},
      {"resize_bilinear", {{2, 3, 2, 9}}, windows},
      {"resize_bilinear fused", {{2, 3, 2, 4}}, windows},
      {"resize_bilinear fused", {{2, 3, 2, 16}}, [=](In x) { return flip(enlarged(x), 1); }},
      {"resize_bilinear fused", {{2, 3, 2, 16}}, [=](In x) { return slice(enlarged(x), 2, 1, 4); }},
      {"fused layer_norm",
       {{3, 4, 5, 24}, {24}},
       [=](In x) {
         return permute(normed(x), {2, 0, 1, 3});
       }},
  };
}

void check_moves(Device device) {
  const DeviceScope on(device);
  Chooser choose(3);
  for (const Move& move : moves()) {
    const Tensors inputs =
        mapped(move.shapes, [&](const Shape& shape) { return choose.tensor(shape, DType::bfloat16); });
    const std::string first_shape = to_string(move.shapes[0]);
    CAPTURE(first_shape);
    // The product is a loop that must not follow the move into its kernel. The flip keeps it from being a result.
    const auto function = [&](const Tensors& x) { return Tensors{flip(flatten(move.function(x)) * 2, 0)}; };
    Compiled joined(function), apart(function, {.optimize = false});
    CHECK(joined.run(inputs)[0].to_vector() == apart.run(inputs)[0].to_vector());
    CHECK(names_of_steps(joined.program(specs_of(inputs))) == move.steps + std::string(" fused fused"));
  }
}

TEST_CASE("kernels store their results in concats and in other orders, which changes no bit") {
  check_moves(simulate_with_guards(kSmallGpu));
  check_kernels_compile();
}
GPU_TEST_CASE("kernels store their results in concats and in other orders") { check_moves(Device::cuda()); }

TEST_CASE("batch norm takes no launch for its statistics' arithmetic") {
  const Device device = simulate(kWideGpu);
  Compiled norm([](const Tensors& x) {
    const Tensor y = relu(batch_norm_training(x[0], x[1], x[2]).output);
    return Tensors{y, grad({y}, {x[3]}, {x[0]})[0]};
  });
  const TensorSpec image{{2, 9, 9, 16}, DType::bfloat16, device}, channels{{16}, DType::float32, device};
  CHECK(names_of_steps(norm.program({image, channels, channels, image})) == "moments fused fused");
  take_kernels_seen();
}

}  // namespace
}  // namespace fovea::testing
