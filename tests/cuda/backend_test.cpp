#include "fovea/cuda/backend.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <numeric>

#include "fovea/compiler/assign.h"
#include "fovea/compiler/compile.h"
#include "fovea/ops/ops.h"
#include "tests/cuda/devices.h"
#include "tests/support/noise.h"
#include "tests/support/scratch_folder.h"

namespace fovea::testing {
namespace {

using doctest::Contains;

Tensor noise_on(Device device, uint64_t seed, const Shape& shape) {
  return cast(noise(seed, shape), DType::float32).to(device);
}

// A user's primitive, with the given body for its kernel.
struct OwnKernel final : Primitive {
  explicit OwnKernel(std::string text, unsigned shared = 0) : body(std::move(text)), shared_bytes(shared) {}
  std::string name() const override { return "own_kernel"; }
  Specs infer(const Specs& inputs) const override { return {inputs[0]}; }
  std::optional<CudaKernelSource> cuda_kernel(const Specs& /*inputs*/) const override {
    return CudaKernelSource{.source =
                                "extern \"C\" __global__ void own(const float* a, const float* b, float* out) {\n"
                                "  __shared__ float staged[64];\n  const int i = threadIdx.x;\n" +
                                body + "\n}",
                            .entry = "own",
                            .threads_per_block = 64,
                            .shared_bytes = shared_bytes};
  }

  std::string body;
  unsigned shared_bytes;
};

Tensor run_own_kernel(Device device, const std::string& body) {
  return apply<OwnKernel>({noise_on(device, 1, {64}), noise_on(device, 2, {64})}, body);
}

constexpr const char* kReverses = "staged[i] = a[i] - b[i]; __syncthreads(); out[i] = staged[63 - i];";

double reversal_error(const Tensor& got) {
  std::vector<float> expected = (noise(1, {64}) - noise(2, {64})).to_vector();
  std::reverse(expected.begin(), expected.end());
  return relative_error(got, Tensor::from(expected, {64}));
}

TEST_CASE("a user's kernel runs") {
  CHECK(reversal_error(run_own_kernel(simulate(kSmallGpu), kReverses)) < 1e-6);
  check_kernels_compile();
}
GPU_TEST_CASE("a user's kernel runs") { CHECK(reversal_error(run_own_kernel(Device::cuda(), kReverses)) < 1e-6); }

void check_amounts_of_shared_memory(Device device) {
  const Tensors inputs = {noise_on(device, 1, {64}), noise_on(device, 2, {64})};
  Tensors results;
  for (const unsigned kilobytes : {48U, 60U, 50U})
    results.push_back(apply<OwnKernel>(inputs, kReverses, kilobytes << 10));
  evaluate(results);
  for (const Tensor& result : results) CHECK(reversal_error(result) < 1e-6);
}
TEST_CASE("one kernel runs with several amounts of shared memory") {
  check_amounts_of_shared_memory(simulate(kSmallGpu));
  take_kernels_seen();
}
GPU_TEST_CASE("one kernel runs with several amounts of shared memory") {
  check_amounts_of_shared_memory(Device::cuda());
}

TEST_CASE("a kernel that does not compile is reported with the compiler's words") {
  const std::vector<cuda::Kernel> kernels = {{"own", "extern \"C\" __global__ void own() { misspelt(); }"}};
  CHECK_THROWS_WITH_AS(cuda::compile_with_nvrtc(kernels, 90), Contains("\"misspelt\" is undefined"), Error);
}

TEST_CASE("the simulation notices a kernel's faults, and they name their step") {
  const Device device = simulate_with_guards(kSmallGpu);
  CHECK(reversal_error(run_own_kernel(device, "staged[i] = a[i] - b[i]; out[i] = staged[63 - i];")) > 0.1);
  CHECK(std::isinf(reversal_error(run_own_kernel(device, "if (i > 0) out[i] = a[i];"))));
  CHECK_THROWS_WITH(sum(run_own_kernel(device, "out[i + 1] = a[i];")).item(), Contains("just outside a buffer"));
  CHECK_THROWS_WITH(run_own_kernel(device, "if (i > 0) out[i] = __shfl_xor_sync(~0U, a[i], 1);").to_vector(),
                    Contains("in the step: own_kernel"));
  take_kernels_seen();
}

void check_folded_weights_leave_the_gpu(Device device) {
  const Tensor weight = noise_on(device, 1, {200, 100}), x = noise_on(device, 2, {200, 100});
  const std::vector<float> values = weight.to_vector();
  auto shifted = compile([&](const Tensor& input) { return input + exp(weight); });
  CHECK(relative_error(shifted(x), x.to(Device::cpu()) + exp(Tensor::from(values, {200, 100}))) < 1e-6);
  CHECK(shifted.memory({x.spec()}).state == weight.spec().bytes());
  CHECK(weight.to_vector() == values);
  const Tensor older = weight + 0;
  assign(weight, x);
  CHECK(older.to_vector() == values);
  CHECK(relative_error(shifted(x), x + exp(x)) < 1e-6);
  CHECK(shifted.memory({x.spec()}).state == 2 * weight.spec().bytes());
}
TEST_CASE("folded weights leave the GPU, and still can be read and assigned") {
  check_folded_weights_leave_the_gpu(simulate(kSmallGpu));
  take_kernels_seen();
}
GPU_TEST_CASE("folded weights leave the GPU") { check_folded_weights_leave_the_gpu(Device::cuda()); }

void check_copies(Device device) {
  constexpr int64_t kSlot = cuda::Staging::kSlotBytes / sizeof(int32_t), kRing = cuda::Staging::kSlots * kSlot;
  std::vector<int32_t> values(kRing + kSlot + 3);
  std::iota(values.begin(), values.end(), 0);
  Tensors uploaded;
  for (const int64_t count : {std::ssize(values), int64_t{0}, int64_t{1}, kSlot, kSlot + 1}) {
    uploaded.push_back(Tensor::from_bytes(values.data() + values.size() - count, {{count}, DType::int32, device}));
  }
  for (const Tensor& tensor : uploaded) {
    CHECK((tensor.to_vector<int32_t>() == std::vector(values.end() - tensor.count(), values.end())));
  }
}
TEST_CASE("copies of any size arrive whole") { check_copies(simulate(kSmallGpu)); }
GPU_TEST_CASE("copies of any size arrive whole") { check_copies(Device::cuda()); }

TEST_CASE("uploads and calls never leave the GPU waiting for the host") {
  const Device device = simulate(kSmallGpu);
  auto twice = compile([](const Tensor& x) { return 2 * x; });
  simulation() = {};
  Tensors results;
  for (size_t i = 0; i < 3 * cuda::Staging::kSlots; ++i)
    results.push_back(twice(Tensor::from<float>({1.0F * i}, {}, device)));
  CHECK(simulation().drains == 0);
  for (size_t i = 0; i < results.size(); ++i) CHECK(results[i].item() == 2 * i);
  CHECK(simulation().drains == results.size());
  take_kernels_seen();
}

void check_float64_is_refused(Device device) {
  const Tensor x = noise(1, {4, 4}).to(device);
  CHECK_THROWS_WITH_AS((x + 1).to_vector(), Contains("float64 runs on the CPU only"), Error);
  CHECK_THROWS_WITH_AS(matmul(x, x).to_vector(), Contains("float64 runs on the CPU only"), Error);
}
TEST_CASE("float64 is refused") { check_float64_is_refused(simulate(kSmallGpu)); }
GPU_TEST_CASE("float64 is refused") { check_float64_is_refused(Device::cuda()); }

void check_out_of_memory(Device device) {
  constexpr size_t kBytes = size_t{1} << 42;
  size_t needed = 0, available = 0;
  try {
    allocate(device, kBytes);
  } catch (const OutOfMemory& error) {
    needed = error.needed_bytes, available = error.available_bytes;
  }
  CHECK(needed == kBytes);
  CHECK((available > 0 && available < kBytes));
  CHECK(sum(noise_on(device, 1, {9})).item() == doctest::Approx(sum(noise(1, {9})).item()));
}
TEST_CASE("running out of memory says how much, and does no harm") { check_out_of_memory(simulate(kSmallGpu)); }
GPU_TEST_CASE("running out of memory says how much, and does no harm") { check_out_of_memory(Device::cuda()); }

// Branches of unequal length that read and overwrite state, and need scratch memory.
std::vector<float> run_branches(Device device, int calls) {
  const Tensor weight = noise_on(device, 1, {32, 32}), input = noise_on(device, 2, {600, 32});
  auto step = compile([&](const Tensor& x) {
    Tensors ends;
    for (int length = 1; length <= 4; ++length) {
      Tensor y = x * length;
      for (int i = 0; i < length; ++i) y = tanh(matmul(y, weight));
      ends.push_back(mean(y, {0}));
    }
    assign(weight, 0.9 * weight + ends[0]);
    return concat(ends, 0);
  });
  for (int call = 1; call < calls; ++call) step(input);
  const std::vector<double> seconds = step.profile({input});
  CHECK(seconds.size() == step.program({input.spec()}).steps.size());
  CHECK(*std::min_element(seconds.begin(), seconds.end()) > 0);
  return step(input).to_vector();
}

cuda::Platform replaying(cuda::Platform::Replay how, cuda::Platform platform = simulated_platform()) {
  platform.replay = how;
  return platform;
}

TEST_CASE("a graph gives the same bits in whatever order its branches run") {
  using Replay = cuda::Platform::Replay;
  const cuda::Platform platform = with_reference_kernels();
  simulation() = {};
  const std::vector<float> expected = run_branches(simulate(kSmallGpu, replaying(Replay::steps, platform)), 20);
  CHECK(simulation().graph_launches == 2);  // the profile's
  CHECK(run_branches(simulate(kSmallGpu, replaying(Replay::chain, platform)), 20) == expected);
  CHECK(simulation().widest_graph == 1);

  simulation() = {};
  CHECK(run_branches(simulate(kSmallGpu, platform), 20) == expected);
  CHECK(simulation().graph_launches == 21);
  CHECK(simulation().widest_graph >= 4);
}

GPU_TEST_CASE("a graph gives the same bits as its steps one by one") {
  const Device stepping = Device::cuda(1000);
  install_backend(stepping,
                  cuda::make_backend(0, replaying(cuda::Platform::Replay::steps, cuda::Platform::from_environment())));
  const std::vector<float> replayed = run_branches(Device::cuda(), 20);
  backend_for(stepping).restore_kernel_choices(backend_for(Device::cuda()).kernel_choices());
  CHECK(run_branches(stepping, 20) == replayed);
}

TEST_CASE("sums over ranks keep their order in a graph") {
  struct Recorder final : Communicator {
    void sum(const void* input, void* output, const TensorSpec& spec, void* stream) override {
      enqueue(static_cast<CUstream>(stream), [=, this] {
        sizes.push_back(spec.shape.count());
        std::memcpy(output, input, spec.bytes());
      });
    }
    std::vector<int64_t> sizes;
  };
  const auto recorder = std::make_shared<Recorder>();
  const Tensor input = noise_on(simulate(kSmallGpu), 1, {4});
  auto step = compile([&](const Tensor& x) {
    Tensors sums;
    for (int size = 1; size <= 4; ++size) sums.push_back(all_reduce(slice(x, 0, 0, size), {recorder, 0.5}));
    return sums;
  });
  for (int call = 0; call < 10; ++call) {
    recorder->sizes.clear();
    CHECK(step(input)[3].to_vector() == input.to_vector());
    CHECK(recorder->sizes == std::vector<int64_t>{1, 2, 3, 4});
  }
}

// How many calls a product and a convolution make, and how long the last of them take.
std::pair<int, double> use_libraries(Device device) {
  const auto use = [&] {
    const Tensor x = noise_on(device, 1, {1, 4, 4, 8});
    evaluate({matmul(x, x, {.transpose_b = true}), conv2d(x, noise_on(device, 2, {8, 3, 3, 8}))});
  };
  const int before = simulation().library_calls;
  use();
  const int calls = simulation().library_calls - before;
  const double start = simulation().clock_ms;
  use();
  return {calls, simulation().clock_ms - start};
}

TEST_CASE("the fastest engines are chosen once, kept on disk, and restored with a run") {
  const ScratchFolder folder;
  cuda::Platform platform = simulated_platform();
  platform.cache_folder = folder.path();
  simulation() = {};
  const Device first = simulate(kSmallGpu, platform);
  const auto [calls, milliseconds] = use_libraries(first);
  CHECK(calls > 4);
  CHECK(milliseconds == doctest::Approx(2 * 0.5));

  // From here on, timing would choose the other kernels.
  simulation().second_choice_ms = 3;
  CHECK(use_libraries(simulate(kSmallGpu, platform)) == std::pair(2, 2 * 3.0));
  const Device resumed = simulate(kSmallGpu);
  backend_for(resumed).restore_kernel_choices(backend_for(first).kernel_choices());
  CHECK(use_libraries(resumed) == std::pair(2, 2 * 3.0));
  CHECK(backend_for(resumed).kernel_choices() == backend_for(first).kernel_choices());

  for (const auto& file : std::filesystem::directory_iterator(folder.path()))
    std::ofstream(file.path(), std::ios::app) << "damage";
  CHECK(use_libraries(simulate(kSmallGpu, platform)).second == doctest::Approx(2 * 1.0));
  simulation() = {};
}

TEST_CASE("a kernel of our own replaces cuDNN's only where it is faster") {
  const auto convolve = [](Device device) {
    const Tensor x = cast(noise_on(device, 1, {1, 4, 4, 16}), DType::bfloat16), slopes = noise_on(device, 3, {16});
    return prelu(conv2d(x, noise_on(device, 2, {16, 3, 3, 8}), slopes, {.groups = 2}), slopes);
  };
  for (const bool engine_wins : {false, true}) {
    simulation() = {.own_kernel_ms = engine_wins ? 0.6 : 0.4};
    const Device device = simulate(kSmallGpu);
    evaluate({convolve(device)});
    simulation().library_calls = 0;
    CHECK(relative_error(convolve(device), convolve(Device::cpu())) < 1e-2);
    CHECK(simulation().library_calls == int{engine_wins});
  }
  simulation() = {};
}

TEST_CASE("where a library has no kernel, the reference runs") {
  simulation() = {.libraries_refuse = true};
  const auto both = [](Device device) {
    const Tensor y = conv2d(noise_on(device, 1, {1, 4, 4, 8}), noise_on(device, 2, {8, 3, 3, 8}));
    return matmul(y, y, {.transpose_b = true});
  };
  CHECK(relative_error(both(simulate(kSmallGpu)), both(Device::cpu())) < 1e-5);
  CHECK(simulation().library_calls == 0);
  simulation() = {};
}

TEST_CASE("a kernel that a library cannot launch is passed over, unless all are like it") {
  const auto product = [](Device device) { return matmul(noise_on(device, 1, {3, 4}), noise_on(device, 2, {4, 5})); };
  simulation() = {.broken_products = 1};
  CHECK(relative_error(product(simulate(kSmallGpu)), product(Device::cpu())) < 1e-5);
  simulation() = {.broken_products = 2};
  CHECK_THROWS_WITH(product(simulate(kSmallGpu)).to_vector(),
                    Contains("cublasLtMatmul failed: simulated error\n  in the step: matmul"));
  simulation() = {};
}

TEST_CASE("compiled kernels are kept on disk") {
  const ScratchFolder folder;
  cuda::Platform platform = simulated_platform();
  platform.cache_folder = folder / "new/folder";
  for (const size_t compiled : {1, 0}) {
    take_kernels_seen();
    CHECK(relative_error(exp(noise_on(simulate(kSmallGpu, platform), 1, {9})), exp(noise(1, {9}))) < 1e-6);
    CHECK(take_kernels_seen().size() == compiled);
  }
}

TEST_CASE("the automatic choice passes over a GPU that could not run programs") {
  cuda::Platform without_cudnn = simulated_platform(), without_compiler = simulated_platform();
  without_cudnn.open = [](const std::string& file) {
    if (file.starts_with("libcudnn.")) fail("no cuDNN");
    return simulated_platform().open(file);
  };
  without_compiler.compile = [](auto /*kernels*/, int /*architecture*/) -> std::vector<std::string> {
    fail("no NVRTC");
  };
  const int missing = 9999, first = simulate(kSmallGpu, without_cudnn).index;
  const int second = simulate(kSmallGpu, without_compiler).index, good = simulate(kSmallGpu).index;
  CHECK(first_working({missing, first, second, good}) == Device::cuda(good));
  CHECK(choose_device("auto", first).is_cpu());
  CHECK(choose_device("cuda", good) == Device::cuda(good));
  CHECK_THROWS_WITH(choose_device("cuda", first), "no cuDNN");
  check_kernels_compile();
}

TEST_CASE("a profile's times add up to the program's, without those of the timing events") {
  const DeviceScope on(simulate(kSmallGpu, with_reference_kernels()));
  Compiled cube([](const Tensors& x) { return Tensors{matmul(matmul(x[0], x[0]), x[0])}; });
  simulation().event_ms = 0.0035;
  const std::vector<double> seconds = cube.profile({noise_on(default_device(), 1, {4, 4})});
  simulation().event_ms = 0;
  REQUIRE(seconds.size() == 2);
  // One event's time is in any measurement.
  for (const double step : seconds) CHECK(step * 1e3 == doctest::Approx(simulation().own_kernel_ms + 0.0035 / 2));
  take_kernels_seen();
}

TEST_CASE("a compiled function that has given up a shape's memory takes it again") {
  const DeviceScope on(simulate(kSmallGpu, with_reference_kernels()));
  const Tensor weight = Tensor::from<float>({3}, {1});
  Compiled scaled([&](const Tensors& x) { return Tensors{reshape(x[0], {1}) * exp(weight)}; });
  // Nine sets of shapes, which share their kernels.
  const std::vector<Shape> shapes = {{1}, {1, 1}, {1, 1, 1}};
  for (int round = 0; round < 2; ++round) {
    for (const Shape& first : shapes) {
      for (const Shape& second : {Shape{1}, Shape{2}, Shape{3}}) {
        const Tensors given = {Tensor::from<float>({2}, first), Tensor::from(std::vector<float>(second[0]), second)};
        CHECK(scaled.run(given)[0].item() == doctest::Approx(2 * std::exp(3)));
      }
    }
  }
  take_kernels_seen();
}

TEST_CASE("a wrong switch, or a GPU that is not there, is named") {
  setenv("FOVEA_CUDA_KERNELS", "fast", 1);
  CHECK_THROWS_WITH(cuda::Platform::from_environment(),
                    "FOVEA_CUDA_KERNELS is 'fast', but must be one of: libraries, reference");
  setenv("FOVEA_CUDA_KERNELS", "reference", 1);
  CHECK(cuda::Platform::from_environment().reference_kernels);
  unsetenv("FOVEA_CUDA_KERNELS");
  CHECK_THROWS_WITH(cuda::make_backend(9999, simulated_platform()), Contains("there is no cuda:9999"));
}

}  // namespace
}  // namespace fovea::testing
