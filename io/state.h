#pragma once

#include "fovea/io/safetensors.h"
#include "fovea/tensor/tensor.h"

// Tensors to and from files. Files have PyTorch's layouts: a tensor of rank 4, [O, KH, KW, C] here, is [O, C, KH, KW]
// there.

namespace fovea {

// The shape that a tensor has in a file.
Shape channels_first(const Shape& shape);

// Gives each target the file's tensor of its name, converted from F32, F16, BF16 or F64. If any is missing, extra or
// misshapen, the error lists them and no target changes. PyTorch's `num_batches_tracked` counters are ignored.
void load_state(const NamedTensors& targets, const Safetensors& file);

// The values that tensors had at one moment, on the host. Taking it is a plain copy; the slow part, `save`, touches no
// tensor and may run on another thread.
class Snapshot {
 public:
  Snapshot() = default;
  explicit Snapshot(const NamedTensors& named) { retake(named); }

  // Replaces the contents, in the same memory where it can: first touching new memory takes longer than the copy.
  void retake(const NamedTensors& named);

  // As a file holds them. Beside each `running_var` goes a `num_batches_tracked` of 0, which PyTorch expects.
  StoredTensors stored() const;
  // Atomically.
  void save(const std::filesystem::path& path, const Metadata& metadata = {}) const {
    write_safetensors(path, stored(), metadata);
  }

 private:
  StoredTensors tensors_;  // still channels-last
  std::map<std::string, DType> dtypes_;
};

}  // namespace fovea
