#pragma once

#include <cuda.h>

#include "fovea/cuda/library.h"

// CUDA 13 gives these names to the forms with edge data, which 12.3 brought in.
#if CUDA_VERSION < 13000
#undef cuStreamGetCaptureInfo
#undef cuStreamUpdateCaptureDependencies
#define cuStreamGetCaptureInfo cuStreamGetCaptureInfo_v3
#define cuStreamUpdateCaptureDependencies cuStreamUpdateCaptureDependencies_v2
#endif

namespace fovea::cuda {

// All that the backend asks of CUDA's driver.
struct Driver final : Library {
  static constexpr const char* kFileName = "libcuda.so.1";
  using Library::Library;

  FOVEA_IMPORT(cuGetErrorString);
  FOVEA_IMPORT(cuInit);
  FOVEA_IMPORT(cuDriverGetVersion);
  FOVEA_IMPORT(cuDeviceGetCount);
  FOVEA_IMPORT(cuDeviceGet);
  FOVEA_IMPORT(cuDeviceGetName);
  FOVEA_IMPORT(cuDeviceGetAttribute);
  FOVEA_IMPORT(cuDevicePrimaryCtxRetain);
  FOVEA_IMPORT(cuCtxSetCurrent);

  FOVEA_IMPORT(cuDeviceGetDefaultMemPool);
  FOVEA_IMPORT(cuMemPoolSetAttribute);
  FOVEA_IMPORT(cuMemPoolTrimTo);
  FOVEA_IMPORT(cuMemGetInfo);
  FOVEA_IMPORT(cuMemAllocAsync);
  FOVEA_IMPORT(cuMemFreeAsync);
  FOVEA_IMPORT(cuMemHostAlloc);
  FOVEA_IMPORT(cuMemcpyHtoDAsync);
  FOVEA_IMPORT(cuMemcpyDtoHAsync);
  FOVEA_IMPORT(cuMemcpyDtoDAsync);
  FOVEA_IMPORT(cuMemsetD8Async);

  FOVEA_IMPORT(cuModuleLoadData);
  FOVEA_IMPORT(cuModuleGetFunction);
  FOVEA_IMPORT(cuFuncSetAttribute);
  FOVEA_IMPORT(cuLaunchKernel);

  FOVEA_IMPORT(cuStreamCreate);
  FOVEA_IMPORT(cuStreamSynchronize);
  FOVEA_IMPORT(cuEventCreate);
  FOVEA_IMPORT(cuEventDestroy);
  FOVEA_IMPORT(cuEventRecordWithFlags);
  FOVEA_IMPORT(cuEventSynchronize);
  FOVEA_IMPORT(cuEventElapsedTime);

  FOVEA_IMPORT(cuStreamBeginCapture);
  FOVEA_IMPORT(cuStreamGetCaptureInfo);
  FOVEA_IMPORT(cuStreamUpdateCaptureDependencies);
  FOVEA_IMPORT(cuStreamEndCapture);
  FOVEA_IMPORT(cuGraphInstantiate);
  FOVEA_IMPORT(cuGraphDestroy);
  FOVEA_IMPORT(cuGraphLaunch);
  FOVEA_IMPORT(cuGraphExecDestroy);

 private:
  std::string explain(int status) const override {
    const char* text = nullptr;
    cuGetErrorString.unchecked(static_cast<CUresult>(status), &text);
    return text != nullptr ? text : "error " + std::to_string(status);
  }
};

inline CUdeviceptr device_pointer(const void* address) { return reinterpret_cast<CUdeviceptr>(address); }

}  // namespace fovea::cuda
