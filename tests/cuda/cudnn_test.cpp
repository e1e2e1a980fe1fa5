// The real cuDNN can plan for a GPU that is only described to it. That checks all our calls up to the launch.

#include <cudnn.h>

#include <sstream>

#include "fovea/autograd/grad.h"
#include "fovea/compiler/compile.h"
#include "fovea/ops/ops.h"
#include "tests/cuda/devices.h"

namespace fovea::testing {
namespace {

constexpr std::string_view kH100 = R"({
  "deviceName": "NVIDIA H100 80GB HBM3", "deviceVer": 900, "driverVer": 13000, "cudaDeviceId": 0, "pciDeviceId": 0,
  "multiProcessorCount": 132, "warpSize": 32, "maxGridSize": [2147483647, 65535, 65535],
  "maxBlockSize": [1024, 1024, 64], "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048, "maxCtasPerSM": 32,
  "regsPerBlock": 65536, "maxRegistersPerSM": 65536, "maxSharedMemoryPerBlock": 49152,
  "maxSharedMemoryPerBlockOptin": 232448, "reservedSharedMemoryPerBlock": 1024, "isTccDriver": 0,
  "supportCoopLaunch": 1, "totalGlobalMem": 85017624576, "smClockRateKHz": 1980000, "memClockRateKHz": 2619000,
  "l2CacheSize": 52428800})";

const cuda::Symbols& real_cudnn() {
  static const cuda::Symbols symbols = cuda::open_library(fmt::format("libcudnn.so.{}", CUDNN_MAJOR));
  return symbols;
}
#define REAL(name) reinterpret_cast<decltype(&(name))>(real_cudnn()(#name))

void* described_gpu() {
  static void* const descriptor = [] {
    void* made = nullptr;
    REQUIRE(REAL(cudnnBackendCreateDescriptor)(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &made) == 0);
    REQUIRE(REAL(cudnnBackendSetAttribute)(made, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                                           kH100.size(), kH100.data()) == 0);
    REQUIRE(REAL(cudnnBackendFinalize)(made) == 0);
    return made;
  }();
  return descriptor;
}

// The description goes wherever the library would have looked at the handle.
cudnnStatus_t set_attribute(void* descriptor, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                            int64_t count, const void* values) {
  void* gpu = described_gpu();
  const auto describe = [&](cudnnBackendAttributeName_t as) {
    return REAL(cudnnBackendSetAttribute)(descriptor, as, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &gpu);
  };
  if (name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE) return CUDNN_STATUS_SUCCESS;
  if (name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE) return describe(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
  if (name == CUDNN_ATTR_ENGINEHEUR_MODE) describe(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
  return REAL(cudnnBackendSetAttribute)(descriptor, name, type, count, values);
}

cuda::Platform with_real_cudnn() {
  cuda::Platform platform = simulated_platform();
  platform.open = [simulated = platform.open](const std::string& file_name) -> cuda::Symbols {
    const auto succeed = [](auto... /*ignored*/) { return CUDNN_STATUS_SUCCESS; };
    SymbolTable replaced;
    SIMULATE(replaced, cuLaunchKernel, [](auto... /*ignored*/) { return CUDA_SUCCESS; });  // too large to simulate
    SIMULATE(replaced, cudnnCreate, succeed);
    SIMULATE(replaced, cudnnSetStream, succeed);
    SIMULATE(replaced, cudnnBackendExecute, succeed);
    SIMULATE(replaced, cudnnBackendSetAttribute, set_attribute);
    const cuda::Symbols others = file_name.starts_with("libcudnn.") ? real_cudnn() : simulated(file_name);
    return [=](const char* name) { return replaced(name) != nullptr ? replaced(name) : others(name); };
  };
  return platform;
}

TEST_CASE("the real cuDNN has an allowed engine for each kind of convolution in the networks") {
  struct Layer {
    Shape image, weight;
    ConvOptions options;
  };
  const std::vector<Layer> layers = {
      {{6, 16, 16, 320}, {320, 3, 3, 320}, {.padding = 1}},
      {{6, 8, 8, 512}, {512, 3, 3, 512}, {.padding = 3, .dilation = 3}},
      {{6, 256, 256, 3}, {64, 7, 7, 3}, {.stride = 4, .padding = 3}},
      {{8, 256, 256, 3}, {64, 7, 7, 3}, {.stride = 2, .padding = 3}},
      {{6, 64, 64, 64}, {64, 8, 8, 64}, {.stride = 8}},
      {{8, 64, 64, 256}, {256, 3, 3, 8}, {.padding = 1, .groups = 32}},
      {{8, 64, 64, 256}, {512, 1, 1, 256}, {.stride = 2}},
  };
  for (const DType dtype : {DType::bfloat16, DType::float32}) {
    for (const Layer& layer : layers) {
      const Device device = simulate(kWideGpu, with_real_cudnn());
      Compiled passes([&](const Tensors& x) {
        const Tensor y = conv2d(x[0], x[1], layer.options);
        Tensors all = grad({y}, {y}, {x[0], x[1]});
        all.push_back(relu(conv2d(x[0], x[1], x[2], layer.options)));
        all.push_back(conv2d(x[0], x[1], x[2] + 1, layer.options));
        return all;
      });
      passes.program(
          {{layer.image, dtype, device}, {layer.weight, dtype, device}, {{layer.weight[0]}, DType::float32, device}});
      const std::string choices = backend_for(device).kernel_choices();
      std::istringstream lines(choices);
      int engines = 0;
      for (std::string line; std::getline(lines, line);) engines += line.find("the usual kernel") == std::string::npos;
      CHECK_MESSAGE(engines == 5, choices);
    }
  }
}

}  // namespace
}  // namespace fovea::testing
