// A primitive with kernels of its own: the running sum along the last axis, as `cumsum` gives it.
#include <fovea/fovea.h>

using namespace fovea;

constexpr const char* kCudaSource = R"(
extern "C" __global__ void running_sum(const T* x, T* y) {
  const long long row = blockIdx.x * 256LL + threadIdx.x;
  if (row >= kRows) return;
  T total = 0;
  for (long long n = 0; n < kLength; ++n) {
    const long long i = row * kLength + (kReversed ? kLength - 1 - n : n);
    y[i] = total += x[i];
  }
})";

struct RunningSum final : Primitive {
  explicit RunningSum(bool from_the_end) : reversed(from_the_end) {}

  std::string name() const override { return "running_sum"; }

  Specs infer(const Specs& inputs) const override {
    const TensorSpec& x = inputs[0];
    if (x.shape.rank() == 0 || x.dtype != accumulation_type(x.dtype)) {
      fail("running_sum: expected float32 or float64 with an axis, but got {}", x);
    }
    return {x};
  }

  // Gradients are ops too: here the same one, from the other end.
  Tensors gradient(const Backward& b) const override { return {apply<RunningSum>({b.grad()}, !reversed)}; }

  // Float64 is for gradcheck.
  CpuKernel cpu_kernel(const Specs& inputs) const override {
    return inputs[0].dtype == DType::float64 ? kernel<double>(inputs[0].shape) : kernel<float>(inputs[0].shape);
  }

  template <typename T>
  CpuKernel kernel(const Shape& shape) const {
    return [count = shape.count(), length = shape[-1], reversed = reversed](const KernelArgs& args) {
      for (int64_t start = 0; start < count; start += length) {
        T total = 0;
        for (int64_t n = 0; n < length; ++n) {
          const int64_t i = start + (reversed ? length - 1 - n : n);
          args.out<T>()[i] = total += args.in<T>(0)[i];
        }
      }
    };
  }

  // Compiled when a program first needs it, so sizes can be constants.
  std::optional<CudaKernelSource> cuda_kernel(const Specs& inputs) const override {
    const int64_t rows = inputs[0].shape.with(-1, 1).count();
    const std::string constants =
        fmt::format("using T = {}; constexpr long long kRows = {}, kLength = {}; constexpr bool kReversed = {};",
                    inputs[0].dtype == DType::float64 ? "double" : "float", rows, inputs[0].shape[-1], reversed);
    return CudaKernelSource{.source = constants + kCudaSource, .entry = "running_sum", .blocks = (rows + 255) / 256};
  }

  bool reversed;
};

Tensor running_sum(const Tensor& x) { return apply<RunningSum>({x}, false); }

int main() {
  const GradcheckResult check =
      gradcheck([](const Tensors& x) { return running_sum(x[0]); }, {Random(0).normal({3, 5})});
  if (!check) {
    fmt::print(stderr, "{}\n", check.failure);
    return 1;
  }

  const DeviceScope on(choose_device("auto"));
  auto value_and_gradient = compile([](const Tensor& x) {
    const Tensor y = running_sum(x);
    return Tensors{y, grad(sum(y), {x})[0]};
  });
  const Tensors results = value_and_gradient(Tensor::from({1.F, 2.F, 3.F, 4.F}, {4}));
  fmt::print("{}\n{}\n", results[0], results[1]);
  const bool right = results[0].to_vector() == std::vector<float>{1, 3, 6, 10} &&
                     results[1].to_vector() == std::vector<float>{4, 3, 2, 1};
  return right ? 0 : 1;
}
