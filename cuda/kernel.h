#pragma once

#include <span>
#include <string>
#include <vector>

namespace fovea::cuda {

// One `extern "C" __global__` function.
struct Kernel {
  std::string entry;
  std::string source;
  // The file in kernels/ that the source includes. Empty in a user's kernel.
  std::string family;

  auto operator<=>(const Kernel&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 misreads it
};

// What a kernel's source may include. The build embeds them.
struct KernelFile {
  const char* name;
  const char* text;
};
std::span<const KernelFile> kernel_files();

// Machine code for each kernel, from NVRTC, on several threads. `architecture` is 90 for sm_90.
std::vector<std::string> compile_with_nvrtc(std::span<const Kernel> kernels, int architecture);

// All that a kernel's machine code depends on, as a key for a cache.
std::string compilation_key(const Kernel& kernel, int architecture);

}  // namespace fovea::cuda
