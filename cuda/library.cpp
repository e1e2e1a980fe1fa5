#include "fovea/cuda/library.h"

#include <dlfcn.h>

#include "fovea/base/error.h"

namespace fovea::cuda {

Symbols open_library(const std::string& file_name) {
  void* handle = dlopen(file_name.c_str(), RTLD_LAZY);
  if (handle == nullptr) {
    const std::string reason = dlerror();
    handle = dlopen((FOVEA_CUDA_LIBRARY_DIR "/" + file_name).c_str(), RTLD_LAZY);
    if (handle == nullptr) fail("NVIDIA's software is missing, or its folder is not in LD_LIBRARY_PATH: {}", reason);
  }
  return [handle](const char* name) { return dlsym(handle, name); };
}

void* Library::find(const char* name) const {
  void* address = symbols_(name);
  if (address == nullptr) fail("the installed NVIDIA software has no {}: it is older than this build needs", name);
  return address;
}

void Library::check(int status, const char* function) const {
  if (status != 0) fail("{} failed: {}", function, explain(status));
}

}  // namespace fovea::cuda
