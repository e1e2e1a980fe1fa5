#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string_view>

#include "fovea/tensor/shape.h"

namespace fovea {

// A file past either limit is refused.
constexpr size_t kMaxHeaderBytes = size_t{16} << 20;
constexpr size_t kMaxTensorCount = 100'000;

using Metadata = std::map<std::string, std::string>;

// An array on the host.
struct StoredTensor {
  std::string type;  // as the format spells it: "F32", "BF16", "I64"
  Shape shape;
  std::string_view bytes;
  std::shared_ptr<const void> owner;  // keeps `bytes` alive

  static StoredTensor owning(std::string type, const Shape& shape, std::string bytes);
};
using StoredTensors = std::map<std::string, StoredTensor>;

struct Safetensors {
  StoredTensors tensors;
  Metadata metadata;
  std::string source;  // the file's name, for messages
};

// Checks the whole header. The tensors point into `bytes`. Other kinds of file get a message that says what they are.
Safetensors parse_safetensors(std::string_view bytes, const std::string& source);
// Maps the file, so it reads little more than the header.
Safetensors read_safetensors(const std::filesystem::path& path);

// Replaces the file atomically. It may be called from any thread.
void write_safetensors(const std::filesystem::path& path, const StoredTensors& tensors, const Metadata& metadata = {});

}  // namespace fovea
