#pragma once

// The passes that only a GPU wants.

#include "fovea/compiler/graph.h"
#include "fovea/cuda/gpu.h"

namespace fovea::cuda {

// Has a depthwise convolution's kernel also compute the GELU after it, and one kernel compute all its gradients.
Graph join_depthwise(const Hardware& hardware, const Graph& graph);

}  // namespace fovea::cuda
