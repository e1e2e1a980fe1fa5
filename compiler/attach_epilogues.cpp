#include "fovea/compiler/passes.h"
#include "fovea/ops/convolution.h"
#include "fovea/ops/pointwise.h"

namespace fovea {

// `convolved` with `op` in its epilogue, if that has room. `other` is the op's second operand, if it has one.
static Tensors absorb(const ImageConvolution& convolution, const Tensor& convolved, const Pointwise& op,
                      const Tensor& other) {
  Epilogue epilogue = convolution.epilogue;
  if (epilogue.activation != Activation::none) return {};
  Tensors operands = operands_of(convolved);
  if (op.is("add") && !epilogue.residual && other.spec() == convolved.spec()) {
    epilogue.residual = true;
    operands.push_back(other);
  } else if (op.is("prelu") && other.shape() == Shape{convolved.size(3)}) {
    epilogue.activation = Activation::prelu;
    operands.push_back(cast(other, accumulation_type(convolved.dtype())));
  } else if (op.is("relu") || op.is("gelu")) {
    epilogue.activation = op.is("relu") ? Activation::relu : Activation::gelu;
  } else {
    return {};
  }
  const Scope scope = Scope::resume(convolved.value().node->scope);
  return apply_all(convolution.with(epilogue), operands);
}

Graph attach_epilogues(const Graph& graph) {
  Rewriter rewriter;
  return rewriter.run(graph, [&](const Node& node, const Tensors& inputs) -> Tensors {
    const auto* op = node.as<Pointwise>();
    if (!op) return {};
    // Of two convolutions, the later one takes the sum, so that neither is put off.
    const bool is_sum = op->is("add");
    const int later = is_sum && inputs[1].value().node->id > inputs[0].value().node->id;
    for (const int side : {later, 1 - later}) {
      if (side == 1 && !is_sum) break;
      const auto* convolution = rewriter.sole_source<ImageConvolution>(inputs[side]);
      if (!convolution) continue;
      Tensors fused = absorb(*convolution, inputs[side], *op, inputs.size() > 1 ? inputs[1 - side] : Tensor());
      if (!fused.empty()) return fused;
    }
    return {};
  });
}

}  // namespace fovea
