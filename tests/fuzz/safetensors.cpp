// Any bytes are either refused with an Error, or give tensors that lie inside them.

#include "fovea/io/safetensors.h"

#include <cstdlib>

namespace {

void check(std::string_view bytes) try {
  size_t total = 0;
  for (const auto& [name, tensor] : fovea::parse_safetensors(bytes, "input").tensors) {
    if (tensor.bytes.begin() < bytes.begin() || tensor.bytes.end() > bytes.end()) std::abort();
    if (tensor.shape.count() < 0 || tensor.shape.count() > tensor.bytes.size()) std::abort();
    total += tensor.bytes.size();
  }
  if (total > bytes.size()) std::abort();
} catch (const fovea::Error&) {
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const std::string_view bytes(data, size);
  check(bytes);
  // Again with a true length before it, so that most inputs reach the header's parser.
  const uint64_t length = bytes.rfind('}') + 1;
  check(std::string(reinterpret_cast<const char*>(&length), sizeof length).append(bytes));
  return 0;
}
