#pragma once

#include "fovea/cuda/families.h"

namespace fovea::cuda {

// As Backend::lower.
Tensors lower_by_table(const Hardware& hardware, const Primitive& primitive, const Tensors& inputs);

// The table's kernel, or else the primitive's own. Empty if there is neither. It refers to `primitive`.
Lowered::Plan find_plan(const Primitive& primitive, const Specs& inputs);

LoopSockets sockets_of(const Primitive& primitive);

}  // namespace fovea::cuda
