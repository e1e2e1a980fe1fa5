#pragma once

#include "fovea/tensor/primitive.h"

namespace fovea::cpu {

// As Backend::lower.
Tensors lower_by_table(const Primitive& primitive, const Tensors& inputs);

// The table's kernel, or else the primitive's own. Empty if there is neither.
CpuKernel find_kernel(const Primitive& primitive, const Specs& inputs);

}  // namespace fovea::cpu
