#pragma once

// The passes that only a GPU wants. compiler/passes.cpp says where they run among the others.

#include "fovea/compiler/graph.h"
#include "fovea/cuda/gpu.h"

namespace fovea::cuda {

// Has a depthwise convolution's kernel also compute the GELU after it, and one kernel compute all its gradients.
Graph join_depthwise(const Hardware& hardware, const Graph& graph);

// Joins small loops that have the same code into FusedBatch steps.
Graph batch_loops(const Graph& graph);

// Moves loops into the kernels just before or after them, as WithLoops steps.
Graph attach_loops(const Graph& graph);

}  // namespace fovea::cuda
