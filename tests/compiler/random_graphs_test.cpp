// Optimised programs equal plain evaluation, on seeded random graphs.

#include <doctest/doctest.h>

#include "fovea/autograd/grad.h"
#include "fovea/compiler/assign.h"
#include "fovea/compiler/compile.h"
#include "fovea/ops/ops.h"
#include "tests/support/random_graph.h"

using namespace fovea;
using testing::Chooser;
using testing::RandomGraph;

namespace {

// Two calls of a random function that also reads and assigns state. Gives all results, then the state.
std::vector<std::vector<double>> run(unsigned seed, CompileOptions options) {
  Chooser choose(seed);
  const auto size = [&] { return choose.among({1, 1, 2, 3, 5, 5, 7, 7, 16, seed % 8 == 0 ? 0 : 2}); };
  const Shape shape{choose.between(1, 2), size(), size(), size()};
  const Tensors state{choose.tensor(shape, DType::float64), choose.tensor(shape, DType::float64)};
  const Tensor input = choose.tensor(shape, DType::float64);
  auto function = compile(
      [&](const Tensor& x) {
        const Tensors leaves{x, state[0], state[1]};
        RandomGraph graph(seed, leaves);
        Tensors results{graph.pick(), graph.pick(), graph.pick()};
        if (seed % 3 != 0) {
          const Tensors grads = grad(sum(sin(results[0])) + sum(results[1] * results[1]), leaves);
          results.insert(results.end(), grads.begin(), grads.end());
        }
        for (const Tensor& target : state) assign(target, broadcast_to(graph.pick_for(target), shape));
        return results;
      },
      options);
  function(input);
  Tensors all = function(input);
  all.insert(all.end(), state.begin(), state.end());
  std::vector<std::vector<double>> values;
  for (const Tensor& tensor : all) values.push_back(tensor.to_vector<double>());
  return values;
}

}  // namespace

TEST_CASE("random graphs give the same values, gradients and state, optimised or not") {
  for (unsigned seed = 0; seed < 400; ++seed) {
    CAPTURE(seed);
    const auto optimised = run(seed, {}), plain = run(seed, {.optimize = false, .tuned_kernels = false});
    size_t mismatches = 0;
    for (size_t i = 0; i < plain.size(); ++i) {
      double scale = 1;
      for (const double value : plain[i]) scale = std::max(scale, std::abs(value));
      for (size_t j = 0; j < plain[i].size(); ++j)
        mismatches += !(std::abs(optimised[i][j] - plain[i][j]) < 1e-9 * scale);
    }
    CHECK(mismatches == 0);
  }
}
