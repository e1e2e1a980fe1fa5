// Any metadata of a model file is either refused with an Error, or gives flags that are saved and read back unchanged.

#include <cstdlib>
#include <sstream>

#include "fovea/inference/model_file.h"

using namespace fovea;

// Lines of key=value change a valid file's metadata; a bare key is removed.
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  ModelSpec spec;
  spec.validate();
  Safetensors file = {.metadata = model_metadata(spec)};
  std::istringstream lines(std::string(data, size));
  for (std::string line; std::getline(lines, line);) {
    const size_t sign = line.find('=');
    file.metadata.erase(line.substr(0, sign));
    if (sign != std::string::npos) file.metadata[line.substr(0, sign)] = line.substr(sign + 1);
  }

  Assignments flags;
  try {
    flags = saved_model_flags(file);
  } catch (const Error&) {
    return 0;
  }
  apply_assignments(spec.settings(), flags);
  spec.validate();
  if (!flags.empty() && saved_model_flags({.metadata = model_metadata(spec)}) != flags) std::abort();
  return 0;
}
