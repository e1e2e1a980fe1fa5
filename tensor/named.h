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

inline Tensors tensors_of(const NamedTensors& named) { return mapped(named, &NamedTensor::tensor); }

inline NamedTensors with_prefix(const std::string& prefix, NamedTensors named) {
  for (NamedTensor& item : named) item.name.insert(0, prefix);
  return named;
}

}  // namespace fovea
