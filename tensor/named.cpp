#include "fovea/tensor/named.h"

namespace fovea {

Tensors tensors_of(const NamedTensors& named) {
  Tensors tensors;
  for (const NamedTensor& item : named) tensors.push_back(item.tensor);
  return tensors;
}

NamedTensors with_prefix(const std::string& prefix, NamedTensors named) {
  for (NamedTensor& item : named) item.name.insert(0, prefix);
  return named;
}

}  // namespace fovea
