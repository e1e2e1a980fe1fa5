#include "fovea/compiler/passes.h"

namespace fovea {

Graph rewrite_for(const Backend& backend, Graph graph, CompileOptions options) {
  if (!options.optimize) return lower(graph, backend, options.tuned_kernels);
  for (const auto pass : {simplify, start_sums_early, fold_batch_norms, move_below_resizes, simplify, attach_epilogues})
    graph = pass(graph);
  return backend.join_kernels(simplify(lower(graph, backend, options.tuned_kernels)));
}

}  // namespace fovea
