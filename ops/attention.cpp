#include "fovea/ops/attention.h"

#include <cmath>

#include "fovea/ops/checks.h"
#include "fovea/ops/ops.h"

namespace fovea {
namespace {

int64_t token_count(const Shape& shape) { return shape.with(0, 1).with(-1, 1).count(); }

// To [batch, heads, tokens, head width], widened.
Tensor split_heads(const Tensor& x, int heads) {
  return widen(permute(reshape(x, {x.size(0), token_count(x.shape()), heads, x.size(-1) / heads}), {0, 2, 1, 3}));
}

Tensor join_heads(const Tensor& x, const Tensor& like) {
  return reshape(cast(permute(x, {0, 2, 1, 3}), like.dtype()), like.shape());
}

Tensor attention_scores(const Tensor& queries, const Tensor& keys) {
  return matmul(queries, keys, {.transpose_b = true}) * (1 / std::sqrt(keys.size(-1)));
}

Tensor attention_weights(const Tensor& queries, const Tensor& keys) { return softmax(attention_scores(queries, keys)); }

}  // namespace

AttentionSizes Attention::sizes(const Specs& inputs) const {
  const Shape& queries = inputs[0].shape;
  return {queries[0], token_count(queries), token_count(inputs[1].shape), heads, queries[-1] / heads};
}

Specs Attention::infer(const Specs& inputs) const {
  const TensorSpec &queries = inputs[0], &keys = inputs[1];
  require_floating(name(), queries);
  if (queries.shape.rank() < 3 || keys.shape.rank() < 3 || keys != inputs[2] || queries.dtype != keys.dtype ||
      queries.shape[0] != keys.shape[0] || queries.shape[-1] != keys.shape[-1] || keys.shape.with(0, 1).count() == 0) {
    fail(
        "attention: queries {}, keys {} and values {} are not [N, ..., C] with one N, C and type, and as many keys as "
        "values, at least one",
        queries, keys, inputs[2]);
  }
  if (heads < 1 || queries.shape[-1] % heads != 0) fail("attention: {} does not divide into {} heads", queries, heads);
  return {queries};
}

Tensors Attention::gradient(const Backward& backward) const {
  return apply_all(std::make_shared<AttentionGrad>(heads), chained(backward.inputs, backward.output_grads));
}

Tensors Attention::definition(const Tensors& inputs) const {
  const Tensor weights = attention_weights(split_heads(inputs[0], heads), split_heads(inputs[1], heads));
  return {join_heads(matmul(weights, split_heads(inputs[2], heads)), inputs[0])};
}

Tensors AttentionGrad::definition(const Tensors& inputs) const {
  const Tensor queries = split_heads(inputs[0], heads), keys = split_heads(inputs[1], heads);
  const Tensor values = split_heads(inputs[2], heads), g = split_heads(inputs[3], heads);
  const Tensor weights = attention_weights(queries, keys), weights_grad = matmul(g, values, {.transpose_b = true});
  const Tensor scores_grad =
      weights * (weights_grad - sum(weights * weights_grad, {-1}, KeepAxes::yes)) * (1 / std::sqrt(keys.size(-1)));
  return {join_heads(matmul(scores_grad, keys), inputs[0]),
          join_heads(matmul(scores_grad, queries, {.transpose_a = true}), inputs[1]),
          join_heads(matmul(weights, g, {.transpose_a = true}), inputs[2])};
}

Tensor attention(const Tensor& queries, const Tensor& keys, const Tensor& values, int heads) {
  return apply<Attention>({queries, keys, values}, heads);
}

Tensor attention(const Tensor& queries, const Tensor& keys, const Tensor& values, int heads, const Tensor& mask) {
  Tensor unmasked = attention(queries, keys, values, heads);  // checks the shapes
  if (!mask.defined()) return unmasked;
  const Tensor scores = attention_scores(split_heads(queries, heads), split_heads(keys, heads));
  if (!is_floating(mask.dtype()) || mask.rank() == 0 ||
      broadcast_shapes("attention's mask", scores.shape(), mask.shape()) != scores.shape()) {
    fail("attention: the mask {} is added to the scores, so it must be floating and broadcast to {}", mask.spec(),
         scores.shape());
  }
  const Tensor sees_nothing = equal(amax(mask, {-1}, KeepAxes::yes), -INFINITY);
  const Tensor weights = softmax(scores + cast(where(sees_nothing, 0, mask), scores.dtype()));
  return join_heads(where(sees_nothing, 0, matmul(weights, split_heads(values, heads))), queries);
}

}  // namespace fovea
