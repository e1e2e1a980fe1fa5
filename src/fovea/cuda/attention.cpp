#include <algorithm>
#include <cmath>

#include "fovea/compiler/graph.h"
#include "fovea/cuda/families.h"

namespace fovea::cuda {
namespace {

// How a block holds a head; see kernels/attention.cuh.
struct HeadLayout : AttentionSizes {
  HeadLayout(const AttentionSizes& sizes, bool is_gradient)
      : AttentionSizes(sizes),
        gradient(is_gradient),
        padded_keys(ceil_div(keys, 16) * 16),
        warps(gradient ? std::max<int64_t>(4, padded_keys / 16) : 4) {}

  int64_t query_tiles() const { return ceil_div(queries, 16 * warps); }

  size_t shared_bytes() const {
    const auto matrix = [](int64_t rows, int64_t columns) { return rows * (columns + 8) * sizeof(BFloat16); };
    const size_t own_queries = matrix(16 * warps, head_width), scores = matrix(16 * warps, padded_keys);
    return 2 * matrix(padded_keys, head_width) + (gradient ? 2 * (own_queries + scores) : own_queries);
  }

  // Beyond these sizes, the scores would not fit in registers.
  bool fits(const Hardware& hardware, const Tensor& given_queries) const {
    return given_queries.dtype() == DType::bfloat16 && given_queries.count() > 0 && hardware.architecture >= 80 &&
           head_width % 16 == 0 && head_width <= 64 && keys <= (gradient ? 128 : 256) &&
           shared_bytes() <= hardware.shared_bytes;
  }

  Lowered::Plan plan(int64_t splits) const {
    return [*this, splits](Planner& /*planner*/, const Step& step) {
      Specialization kernel(step, "attention.cuh", gradient ? "attention_grad" : "attention");
      kernel.set("kBatch", batch).set("kQueries", queries).set("kKeys", keys).set("kHeads", heads);
      kernel.set("kWidth", head_width).set("kWarps", warps).set("kSplits", splits).set("kSharedBytes", shared_bytes());
      kernel.set("kKeyPitch", step.input_specs[1].shape[-1]);
      kernel.declare(fmt::format("static constexpr float kScale = {};", literal(1 / std::sqrt(head_width))));
      return kernel.on_blocks(batch * heads * splits, 32 * warps, shared_bytes());
    };
  }

  bool gradient;
  int64_t padded_keys, warps;
};

// Keys and values that are the two halves of one projection are read where they lie.
Tensors without_splitting(Tensors inputs) {
  const Tensor both = whole_of({inputs[1], inputs[2]}, inputs[1].rank() - 1);
  if (both.defined()) inputs[1] = inputs[2] = both;
  return inputs;
}

}  // namespace

Tensors lower_attention(const Hardware& hardware, const Attention& attention, const Tensors& inputs) {
  const HeadLayout layout(attention.sizes(specs_of(inputs)), false);
  if (!layout.fits(hardware, inputs[0])) return {};
  return Lowered::of(attention, inputs, without_splitting(inputs), {inputs[0].spec()},
                     layout.plan(layout.query_tiles()));
}

Tensors lower_attention_grad(const Hardware& hardware, const AttentionGrad& gradient, const Tensors& inputs) {
  const HeadLayout layout(gradient.sizes(specs_of(inputs)), true);
  if (!layout.fits(hardware, inputs[0])) return {};
  // Each split writes a part of the keys' gradients, so there are only as many as fill the chip.
  const int64_t most = std::max<int64_t>(1, 2 * hardware.multiprocessors / (layout.batch * layout.heads));
  const int64_t splits = ceil_div(layout.query_tiles(), ceil_div(layout.query_tiles(), most));
  const TensorSpec& keys = inputs[1].spec();
  const TensorSpec parts = keys.with(Shape{splits, 2 * keys.shape.count()});
  const Tensors results =
      Lowered::of(gradient, inputs, without_splitting(inputs), {inputs[0].spec(), parts}, layout.plan(splits));
  const Tensor both =
      reshape(splits > 1 ? sum(results[1], {0}) : results[1], keys.shape.with(-1, 2 * layout.channels()));
  const Tensors halves = split(both, -1, 2);
  return {results[0], halves[0], halves[1]};
}

}  // namespace fovea::cuda
