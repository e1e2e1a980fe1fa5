// Attention with many keys, and PVT's MLP as one step.

#include <algorithm>
#include <cmath>
#include <sstream>
#include <utility>

#include "fovea/autograd/grad.h"
#include "fovea/compiler/passes.h"
#include "fovea/ops/ops.h"
#include "tests/cuda/devices.h"
#include "tests/support/noise.h"
#include "tests/support/op_table.h"

namespace fovea::testing {
namespace {

using In = const Tensors&;

struct Case {
  Compiled::Function function;
  std::vector<OpInput> inputs;

  Tensors make_inputs(DType dtype, Device device) const {
    return OpCase{"", inputs}.make_inputs(dtype, device, DType::bfloat16);
  }
  Tensors expected() const { return function(make_inputs(DType::float64, Device::cpu())); }
  Tensors run(Device device) const { return Compiled(function).run(make_inputs(DType::bfloat16, device)); }
  std::string steps(Device device) const {
    return names_of_steps(Compiled(function).program(specs_of(make_inputs(DType::bfloat16, device))));
  }
};

void check_close(const Tensors& got, const Tensors& expected) {
  for (size_t result = 0; result < expected.size(); ++result) {
    CAPTURE(result);
    CHECK(relative_error(got[result], expected[result], 0.1) <= tolerance(DType::bfloat16));
  }
}

// Runs a case once for each of the tuner's first `count` choices, and gives the libraries' calls in each of those runs.
// The tuner must be asked about `problems` kernels whose names start with `family`.
std::vector<int> check_choices(const Case& test, Device device, const std::string& family, size_t problems, int count) {
  Backend& backend = backend_for(device);
  const Tensors expected = test.expected();
  const std::string earlier = backend.kernel_choices();
  // The tuner times slow kernels only once.
  const double usual_ms = std::exchange(simulation().own_kernel_ms, 10);
  check_close(test.run(device), expected);
  simulation().own_kernel_ms = usual_ms;

  std::vector<std::string> asked;
  std::istringstream lines(backend.kernel_choices());
  size_t taken = 0;
  for (std::string problem; lines >> taken && std::getline(lines, problem);) {
    if (problem.find(" or " + family) != std::string::npos && earlier.find(problem) == std::string::npos)
      asked.push_back(problem);
  }
  const bool has_rivals = device.index >= kSmallGpu || !cuda::Platform::from_environment().reference_kernels;
  CHECK(asked.size() == (has_rivals ? problems : 0));

  std::vector<int> calls;
  for (int choice = 0; choice < count; ++choice) {
    CAPTURE(choice);
    for (const std::string& problem : asked) backend.restore_kernel_choices(std::to_string(choice) + problem);
    const int before = simulation().library_calls;
    check_close(test.run(device), expected);
    calls.push_back(simulation().library_calls - before);
  }
  return calls;
}

Case attention_case(int batch, int queries, int keys, int heads, int width, double range = 1) {
  const auto attend = [=](In x) {
    const Tensor result = attention(x[0], x[1], x[2], heads);
    return chained({result}, grad({result}, {x[3]}, {x[0], x[1], x[2]}));
  };
  const Shape of_queries = {batch, queries, heads * width}, of_keys = {batch, keys, heads * width};
  return {attend, {{of_queries, -range, range}, {of_keys, -range, range}, {of_keys}, {of_queries}}};
}

void check_attention(Device device) {
  // DINOv2's keys; one key in the last chunk, scores far apart and several blocks of queries; chunks of three tiles.
  for (const Case& test : {attention_case(1, 20, 785, 1, 64, 2), attention_case(1, 131, 193, 1, 16, 4),
                           attention_case(2, 1, 129, 2, 48)}) {
    CAPTURE(to_string(test.inputs[1].shape));
    check_choices(test, device, "attention", 2, 2);
  }

  // Whole chunks, in several images and heads, as the halves of one tensor.
  Case halves = attention_case(2, 9, 192, 2, 16);
  halves.inputs[1].shape = {2, 192, 64};
  halves.function = [](In x) {
    const Tensors sides = split(x[1], 2, 2);
    const Tensor result = attention(x[0], sides[0], sides[1], 2);
    return chained({result}, grad({result}, {x[3]}, {x[0], x[1]}));
  };
  check_close(halves.run(device), halves.expected());

  // All scores are near -200, so the weight of a key past the last, whose score is 0, would overflow.
  Case low = attention_case(1, 5, 130, 1, 16);
  low.inputs[0] = {{1, 5, 16}, 7, 7.1}, low.inputs[1] = {{1, 130, 16}, -7.1, -7};
  for (const Tensor& result : low.run(device)) {
    CHECK(std::ranges::all_of(result.to_vector<float>(), [](float value) { return std::isfinite(value); }));
  }

  // One chunk, of an odd number of tiles.
  const Case odd = attention_case(1, 100, 75, 2, 32);
  check_close(odd.run(device), odd.expected());
}

TEST_CASE("attention to many keys agrees with the CPU in every layout") {
  check_attention(simulate_with_guards(kSmallGpu));
  check_kernels_compile();
}
GPU_TEST_CASE("attention to many keys agrees with the CPU in every layout") { check_attention(Device::cuda()); }

TEST_CASE("attention's gradient reuses the forward pass, and stores nothing that grows with queries times keys") {
  const Case test = attention_case(2, 2000, 2000, 2, 16);
  const Tensors results = test.function(test.make_inputs(DType::bfloat16, simulate(kSmallGpu)));
  const Buffers destinations = mapped(results, [](const Tensor& x) { return allocate(x.device(), x.spec().bytes()); });
  const Program program = run_passes(backend_for(results[0].device()), Graph(results), destinations, {}).main.program;
  CHECK(names_of_steps(program) == "attention fused attention_grad attention_query_grad");
  CHECK(program.arena_bytes < results[0].spec().bytes());
}

struct Mlp {
  Shape image;
  int64_t hidden, out;
  bool residual = true, first_relu = false, gives_hidden = false;
  int64_t kernel = 3;
  ConvOptions options = {.padding = 1};
  Tensor (*activation)(const Tensor&) = gelu;

  Case as_case() const {
    const auto function = [*this](In x) {
      const Tensor expanded = linear(x[0], x[1], x[2]);
      ConvOptions depthwise = options;
      depthwise.groups = hidden;
      const Tensor y =
          linear(activation(conv2d(first_relu ? relu(expanded) : expanded, x[3], x[4], depthwise)), x[5], x[6]);
      Tensors results = {residual ? y + x[7] : y};
      if (gives_hidden) results.push_back(expanded);
      return results;
    };
    const auto weight = [](const Shape& shape, double range) { return OpInput{shape, -range, range, true}; };
    return {function,
            {{image},
             weight({hidden, image[3]}, 2 / std::sqrt(image[3])),
             weight({hidden}, 1),
             weight({hidden, kernel, kernel, 1}, 0.5),
             weight({hidden}, 1),
             weight({out, hidden}, 2 / std::sqrt(hidden)),
             weight({out}, 1),
             {image.with(3, out)}}};
  }
};

// Tiles that overhang on each side, several chunks, unequal widths, and widths that only some layouts take.
void check_mlps(Device device) {
  const std::vector<std::pair<Mlp, int>> layouts_of = {
      {{.image = {2, 17, 19, 16}, .hidden = 48, .out = 16}, 3},
      {{.image = {1, 5, 33, 32}, .hidden = 96, .out = 80, .residual = false, .first_relu = true}, 2},
      {{.image = {1, 1, 1, 160}, .hidden = 64, .out = 160}, 1}};
  for (const auto& [mlp, layouts] : layouts_of) {
    const std::string image = to_string(mlp.image);
    CAPTURE(image);
    const std::vector<int> calls = check_choices(mlp.as_case(), device, "mlp", 1, layouts + 1);
    // Only the first choice has the two products in cuBLASLt.
    if (device.index >= kSmallGpu) CHECK(calls == chained({2}, std::vector<int>(layouts)));
  }
}

TEST_CASE("an MLP agrees with the CPU in every layout, and as three convolutions") {
  check_mlps(simulate_with_guards(kSmallGpu));
  check_kernels_compile();
}
GPU_TEST_CASE("an MLP agrees with the CPU in every layout, and as three convolutions") { check_mlps(Device::cuda()); }

TEST_CASE("only an MLP that the kernel computes becomes one step") {
  const Device device = simulate(kSmallGpu);
  const Mlp usual{.image = {1, 4, 4, 16}, .hidden = 16, .out = 16, .residual = false};
  CHECK(usual.as_case().steps(device).ends_with(" mlp"));
  CHECK(usual.as_case().steps(device).find("conv2d") == std::string::npos);
  CHECK(usual.as_case().steps(simulate(kOldGpu)).find("mlp") == std::string::npos);

  std::vector<Mlp> near_misses(9, usual);
  near_misses[0].gives_hidden = true;
  near_misses[1].options = {.padding = 2, .dilation = 2};
  near_misses[2].options = {.stride = 2, .padding = 1};
  near_misses[3].options = {};
  near_misses[4].kernel = 2;
  near_misses[5].activation = relu;
  near_misses[6].image = {1, 4, 4, 24};
  near_misses[7].hidden = 24;
  near_misses[8].out = 24;
  for (const Mlp& mlp : near_misses) CHECK(mlp.as_case().steps(device).find("mlp") == std::string::npos);

  Case training = usual.as_case();
  training.function = [forward = training.function](In x) {
    return grad(sum(square(forward(x)[0])), {x[0], x[1], x[5]});
  };
  CHECK(training.steps(device).find("mlp") == std::string::npos);
  take_kernels_seen();
}

}  // namespace
}  // namespace fovea::testing
