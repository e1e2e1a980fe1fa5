#include <doctest/doctest.h>

#include <algorithm>
#include <array>

#include "fovea/compiler/passes.h"
#include "fovea/ops/ops.h"
#include "tests/support/random_tensors.h"

namespace fovea::testing {
namespace {

TEST_CASE("the passes that rewrite convolutions change no value in any order") {
  Chooser choose(1);
  const Tensor coarse = choose.tensor({1, 2, 2, 16}), residual = choose.tensor({1, 4, 4, 8});
  const Tensor weight = choose.tensor({8, 1, 1, 16}), gain = choose.tensor({8}), shift = choose.tensor({8});
  const auto build = [&] {
    const auto convolved = [&] { return conv2d(resize_bilinear(coarse, 4, 4), weight, shift); };
    const auto normed = [&](const Tensor& x) { return batch_norm(x, gain, shift, shift, gain + 2); };
    return Tensors{normed(relu(convolved())), normed(convolved() + residual), relu(normed(convolved()) + residual),
                   prelu(convolved(), gain)};
  };
  const Tensors wanted = compile(build, {.optimize = false})();

  constexpr std::array kPasses = {fold_batch_norms, move_below_resizes, attach_epilogues, simplify};
  std::array order = {0, 1, 2, 3};
  do {
    for (size_t i = 0; i < wanted.size(); ++i) {
      Graph graph({build()[i]});
      for (const int pass : order) graph = kPasses[pass](graph);
      CHECK(largest_error(graph.outputs[0], wanted[i]) < 1e-5);
    }
  } while (std::next_permutation(order.begin(), order.end()));
}

}  // namespace
}  // namespace fovea::testing
