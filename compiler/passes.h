#pragma once

#include <optional>

#include "fovea/compiler/backend.h"
#include "fovea/compiler/compile.h"

namespace fovea {

// A program with the buffers that its places refer to. The arena's, which is the first, is left null.
struct BoundProgram {
  Program program;
  Buffers buffers;
};

struct Programs {
  BoundProgram main;
  // For a compiled function: the early parts that `hoist_constants` and `carry_casts` split off, and their outputs.
  std::optional<BoundProgram> constants, carried;
  Buffers derived;
};

// Runs all the passes below, so that each of the graph's outputs ends in its destination. A compiled function gives the
// buffers of its inputs, and work that it need not repeat in every call is then split off.
Programs run_passes(const Backend& backend, Graph graph, const Buffers& destinations, CompileOptions options,
                    const Buffers* replayed_inputs = nullptr);

// Each pass has a file of its own. Those before `lower` are sound in any order.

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

struct SplitGraph {
  Graph early;     // runs before the first call, and again only when something else has assigned what it reads
  Buffers stored;  // for the outputs of `early`
  Graph rest;      // reads `stored`
};

// Splits off whatever does not depend on the `changing` buffers, such as folded and packed weights.
SplitGraph hoist_constants(const Graph& graph, const Buffers& changing);

// Splits off the casts to bfloat16 of weights that the graph itself updates. The rest of the graph reads the stored
// casts, and gains an output for each: the cast of the updated weight, which the next call reads.
SplitGraph carry_casts(const Graph& graph, const Buffers& destinations);

// Turns pointwise ops, views and reductions into Fused loops: as few as is worthwhile, or else one for each op.
Graph fuse(const Graph& graph, const Backend& backend, bool merge_ops);

// Lays out memory so that each output ends in its destination, which the graph may also read. For the last argument,
// see Backend::reuse_delay_bytes.
BoundProgram plan_memory(const Graph& graph, const Buffers& destinations, size_t reuse_delay_bytes);

}  // namespace fovea
