#include "fovea/compiler/passes.h"
#include "fovea/ops/ops.h"

namespace fovea {

Graph fold_batch_norms(const Graph& graph) {
  Rewriter rewriter;
  return rewriter.run(graph, [&](const Node& node, const Tensors& inputs) -> Tensors {
    if (!node.as<ChannelAffine>()) return {};
    const auto* convolution = rewriter.sole_source<Convolution>(inputs[0]);
    if (!convolution || !convolution->epilogue.is_at_most_bias()) return {};
    const Tensors operands = operands_of(inputs[0]);
    const Tensor &scale = inputs[1], &shift = inputs[2];
    return {conv2d(operands[0], operands[1] * reshape(scale, {-1, 1, 1, 1}),
                   convolution->epilogue.bias ? operands[2] * scale + shift : shift, convolution->geometry)};
  });
}

}  // namespace fovea
