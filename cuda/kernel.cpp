#include "fovea/cuda/kernel.h"

#include <cuda.h>
#include <nvrtc.h>

#include "fovea/base/disk_cache.h"
#include "fovea/base/workers.h"
#include "fovea/cuda/library.h"

namespace fovea::cuda {
namespace {

struct Nvrtc final : Library {
  // NVRTC opens its second half by name, which fails for a toolkit off the library path unless that is loaded already.
  explicit Nvrtc(Symbols symbols) : Library(std::move(symbols)) {
    int major = 0, minor = 0;
    nvrtcVersion(&major, &minor);
    open_library(fmt::format("libnvrtc-builtins.so.{}.{}", major, minor));
  }

  FOVEA_IMPORT(nvrtcVersion);
  FOVEA_IMPORT(nvrtcGetErrorString);
  FOVEA_IMPORT(nvrtcCreateProgram);
  FOVEA_IMPORT(nvrtcDestroyProgram);
  FOVEA_IMPORT(nvrtcCompileProgram);
  FOVEA_IMPORT(nvrtcGetProgramLogSize);
  FOVEA_IMPORT(nvrtcGetProgramLog);
  FOVEA_IMPORT(nvrtcGetCUBINSize);
  FOVEA_IMPORT(nvrtcGetCUBIN);

  std::string explain(int status) const override {
    return nvrtcGetErrorString.unchecked(static_cast<nvrtcResult>(status));
  }
};

std::vector<std::string> options_for(const Kernel& kernel, int architecture) {
  std::vector<std::string> options = {fmt::format("--gpu-architecture=sm_{}", architecture), "--std=c++20"};
  if (kernel.family.empty()) {
    options.emplace_back("--include-path=" FOVEA_CUDA_INCLUDE_DIR);
  } else {
    // A value that two kernels compute must have the same bits in both, or the gradient of amax would not find its
    // maximum. So the compiler may not choose where to contract; kernels call fmaf where it pays.
    options.insert(options.end(), {"--device-as-default-execution-space", "--fmad=false"});
  }
  return options;
}

std::string compile(const Nvrtc& nvrtc, const Kernel& kernel, int architecture) {
  const auto names = mapped(kernel_files(), &KernelFile::name), texts = mapped(kernel_files(), &KernelFile::text);
  const std::vector<std::string> options = options_for(kernel, architecture);
  const auto arguments = mapped(options, [](const std::string& option) { return option.c_str(); });

  nvrtcProgram program = nullptr;
  nvrtc.nvrtcCreateProgram(&program, kernel.source.c_str(), (kernel.entry + ".cu").c_str(), names.size(), texts.data(),
                           names.data());
  const std::unique_ptr<nvrtcProgram, nvrtcResult (*)(nvrtcProgram*)> owner(&program,
                                                                            nvrtc.nvrtcDestroyProgram.unchecked);
  size_t size = 0;
  const nvrtcResult status = nvrtc.nvrtcCompileProgram.unchecked(program, arguments.size(), arguments.data());
  if (status != NVRTC_SUCCESS) {
    nvrtc.nvrtcGetProgramLogSize(program, &size);
    std::string log(size, '\0');
    nvrtc.nvrtcGetProgramLog(program, log.data());
    for (size_t at = 0; (at = log.find('\n', at)) != std::string::npos;) log.insert(++at, "  ");  // as Console needs
    fail("the CUDA kernel {} does not compile ({}):\n  {}", kernel.entry, nvrtc.explain(status), log.c_str());
  }
  nvrtc.nvrtcGetCUBINSize(program, &size);
  std::string image(size, '\0');
  nvrtc.nvrtcGetCUBIN(program, image.data());
  return image;
}

}  // namespace

std::vector<std::string> compile_with_nvrtc(std::span<const Kernel> kernels, int architecture) {
  static const Nvrtc nvrtc(open_library(fmt::format("libnvrtc.so.{}", CUDA_VERSION / 1000)));
  std::vector<std::string> images(kernels.size());
  constexpr int kMostCompilers = 32;
  for_each_task(kernels.size(), std::min(thread_count(), kMostCompilers),
                [&](size_t i) { images[i] = compile(nvrtc, kernels[i], architecture); });
  return images;
}

std::string compilation_key(const Kernel& kernel, int architecture) {
  static const std::string toolchain = [] {
    std::string all = std::to_string(CUDA_VERSION);
    for (const KernelFile& file : kernel_files()) all += file.text;
    return digest(all);
  }();
  std::string key = toolchain;
  for (const std::string& option : options_for(kernel, architecture)) key += option;
  return key + kernel.source;
}

}  // namespace fovea::cuda
