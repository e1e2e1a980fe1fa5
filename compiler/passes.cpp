// The order of the passes. docs/architecture.md follows an expression through them.

#include "fovea/compiler/passes.h"

namespace fovea {

Programs run_passes(const Backend& backend, Graph graph, Buffers destinations, CompileOptions options,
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

  Buffers changing = destinations;
  changing.insert(changing.end(), replayed_inputs->begin(), replayed_inputs->end());
  const SplitGraph hoisted = hoist_constants(graph, changing);
  const SplitGraph carried = carry_casts(hoisted.rest, destinations);
  destinations.insert(destinations.end(), carried.stored.begin(), carried.stored.end());
  Buffers derived = hoisted.stored;
  derived.insert(derived.end(), carried.stored.begin(), carried.stored.end());
  return {finish(carried.rest, destinations), finish(hoisted.early, hoisted.stored),
          finish(carried.early, carried.stored), derived};
}

}  // namespace fovea
