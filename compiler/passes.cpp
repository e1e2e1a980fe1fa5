// The order of the passes. docs/architecture.md follows an expression through them.

#include "fovea/compiler/passes.h"

namespace fovea {

Programs run_passes(const Backend& backend, Graph graph, const Buffers& destinations, CompileOptions options,
                    const Buffers* replayed_inputs) {
  if (!options.optimize) {
    return {plan_memory(fuse(lower(graph, backend, options.tuned_kernels), backend, false), destinations, 0)};
  }

  for (const auto pass : {simplify, start_sums_early, fold_batch_norms, move_below_resizes, simplify, attach_epilogues})
    graph = pass(graph);
  graph = simplify(lower(graph, backend, options.tuned_kernels));
  graph = backend.join_kernels(graph);  // on a GPU, join_depthwise

  const auto finish = [&](const Graph& part, const Buffers& its_destinations) {
    const Graph steps = backend.join_loops(fuse(part, backend, true));  // on a GPU, batch_loops and then attach_loops
    return plan_memory(steps, its_destinations, backend.reuse_delay_bytes());
  };
  if (!replayed_inputs) return {finish(graph, destinations)};

  const SplitGraph hoisted = hoist_constants(graph, chained(destinations, *replayed_inputs));
  const SplitGraph carried = carry_casts(hoisted.rest, destinations);
  return {finish(carried.rest, chained(destinations, carried.stored)), finish(hoisted.early, hoisted.stored),
          finish(carried.early, carried.stored), chained(hoisted.stored, carried.stored)};
}

}  // namespace fovea
