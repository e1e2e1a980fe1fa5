#pragma once

#include <unordered_set>

#include "fovea/compiler/backend.h"
#include "fovea/compiler/compile.h"
#include "fovea/compiler/graph.h"

namespace fovea {

// The passes, in the order in which they run. Each has a file of its own.

// Drops ops that change nothing, and computes repeated nodes once.
Graph simplify(const Graph& graph);

// Moves each BeginSum up to just after its last input, so that the sum travels beside the work that follows.
Graph start_sums_early(const Graph& graph);

// Moves a scale and a shift for each channel into the weights and bias of the convolution before them.
Graph fold_batch_norms(const Graph& graph);

// Runs 1x1 convolutions, and their gradients, on the coarse side of an enlargement, splitting concatenations to do so.
Graph move_below_resizes(const Graph& graph);

// Gives convolutions the residual sum and the activation that follow them.
Graph attach_epilogues(const Graph& graph);

// Leaves only what the backend can run, and what fusion makes into loops.
Graph lower(const Graph& graph, const Backend& backend, bool tuned_kernels);

// All of the above, as far as the options allow.
Graph rewrite_for(const Backend& backend, Graph graph, CompileOptions options);

using Buffers = std::vector<std::shared_ptr<Buffer>>;

// Splits off whatever does not depend on the `changing` buffers, such as folded and packed weights.
struct HoistedConstants {
  Graph constants;
  Buffers destinations;  // for the outputs of `constants`
  Graph rest;            // reads the destinations
};
HoistedConstants hoist_constants(const Graph& graph, const std::unordered_set<const Buffer*>& changing);

// Splits off the bfloat16 copies of state that the graph itself assigns to `destinations`. The rest gains an output for
// each, which is its value for the next call.
HoistedConstants carry_casts(const Graph& graph, const Buffers& destinations);

// Turns pointwise ops, views and reductions into Fused loops: as few as is worthwhile, or else one for each op.
Graph fuse(const Graph& graph, const Backend& backend, bool merge_ops);

// Joins small loops that have the same code into FusedBatch steps.
Graph batch_loops(const Graph& graph);

// Moves loops into the kernels just before or after them, as WithLoops steps.
Graph attach_loops(const Graph& graph, const Backend& backend);

// Lays out memory so that each output ends in its destination, which the graph may also read.
struct Plan {
  Program program;
  Buffers buffers;  // those that the program's places refer to; the arena's is left null
};
Plan plan_memory(const Graph& graph, const Buffers& destinations, bool for_parallel_steps = false);

}  // namespace fovea
