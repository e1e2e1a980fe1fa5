#pragma once

#include <string>
#include <vector>

#include "fovea/tensor/tensor.h"

namespace fovea {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};
using NamedTensors = std::vector<NamedTensor>;

Tensors tensors_of(const NamedTensors& named);
NamedTensors with_prefix(const std::string& prefix, NamedTensors named);

}  // namespace fovea
