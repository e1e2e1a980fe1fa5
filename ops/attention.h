#pragma once

#include "fovea/tensor/primitive.h"

namespace fovea {

// softmax(Q K' / sqrt(d)) V for each of `heads` runs of d channels. Queries are [N, ..., C], keys and values
// [N, ..., C]: all axes between the first and the last count tokens, so images need no reshaping.
Tensor attention(const Tensor& queries, const Tensor& keys, const Tensor& values, int heads);
// With `mask` added to the scores, which are [N, heads, queries, keys]; it broadcasts to that shape. Minus infinity
// hides a key from a query, and a query that sees no key gives zeros. Unlike the first form, this one stores the
// scores.
Tensor attention(const Tensor& queries, const Tensor& keys, const Tensor& values, int heads, const Tensor& mask);

struct AttentionSizes {
  int64_t batch, queries, keys, heads, head_width;

  int64_t channels() const { return heads * head_width; }
  int64_t multiply_adds_per_product() const { return batch * queries * keys * channels(); }
};

struct Attention final : NamedPrimitive {
  explicit Attention(int count) : NamedPrimitive("attention", std::to_string(count)), heads(count) {}
  Specs infer(const Specs& inputs) const override;
  Tensors gradient(const Backward& backward) const override;
  Tensors definition(const Tensors& inputs) const override;
  int64_t multiply_adds(const Specs& inputs) const override { return 2 * sizes(inputs).multiply_adds_per_product(); }

  AttentionSizes sizes(const Specs& inputs) const;

  int heads;
};

// From (queries, keys, values, the output's gradient) to the gradients of the first three.
struct AttentionGrad final : NamedPrimitive {
  explicit AttentionGrad(int count) : NamedPrimitive("attention_grad", std::to_string(count)), heads(count) {}
  Specs infer(const Specs& inputs) const override { return {inputs[0], inputs[1], inputs[2]}; }
  Tensors definition(const Tensors& inputs) const override;
  int64_t multiply_adds(const Specs& inputs) const override { return 5 * sizes(inputs).multiply_adds_per_product(); }

  AttentionSizes sizes(const Specs& inputs) const { return Attention(heads).sizes(inputs); }

  int heads;
};

}  // namespace fovea
