#include <algorithm>
#include <array>
#include <cmath>

#include "fovea/cuda/families.h"

namespace fovea::cuda {
namespace {

// How a block holds a head; see kernels/attention.cuh.
struct HeadLayout : AttentionSizes {
  enum Pass { forward, statistics, gradient };

  // More than 128 keys' scores would not fit in registers.
  HeadLayout(const AttentionSizes& sizes, Pass which)
      : AttentionSizes(sizes),
        pass(which),
        chunks(ceil_div(keys, 128)),
        chunk(ceil_div(keys, 16 * chunks) * 16),
        warps(pass == gradient ? std::max<int64_t>(4, chunk / 16) : 4) {}

  int64_t query_tiles() const { return ceil_div(queries, 16 * warps); }
  // Each block of the gradient takes one chunk.
  int64_t blocks_per_split() const { return batch * heads * (pass == gradient ? chunks : 1); }

  size_t shared_bytes() const {
    return 2 * shared_matrix_bytes(chunk, head_width) +
           (pass == forward ? 1 : 2) * shared_matrix_bytes(16 * warps, head_width) +
           (pass == gradient ? 2 : 0) * shared_matrix_bytes(16 * warps, chunk);
  }

  bool fits(const Hardware& hardware, const Tensor& given_queries) const {
    return given_queries.dtype() == DType::bfloat16 && given_queries.count() > 0 && hardware.architecture >= 80 &&
           head_width % 16 == 0 && head_width <= 64 && shared_bytes() <= hardware.shared_bytes;
  }

  Lowered::Plan plan(int64_t splits) const {
    return [*this, splits](Planner& /*planner*/, const Step& step) {
      constexpr std::array kFunctions = {"attention", "attention_statistics", "attention_grad"};
      Specialization kernel(step, "attention.cuh", kFunctions[pass]);
      kernel.set("kBatch", batch).set("kQueries", queries).set("kKeys", keys).set("kHeads", heads);
      kernel.set("kWidth", head_width).set("kWarps", warps).set("kSplits", splits).set("kSharedBytes", shared_bytes());
      kernel.set("kChunks", chunks).set("kChunk", chunk).set("kKeyPitch", step.input_specs[1].shape[-1]);
      kernel.declare(fmt::format("static constexpr float kScale = {};", literal(1 / std::sqrt(head_width))));
      return kernel.on_blocks(blocks_per_split() * splits, 32 * warps, shared_bytes());
    };
  }

  Pass pass;
  int64_t chunks, chunk, warps;
};

// Keys and values that are the two halves of one projection are read where they lie.
Tensors without_splitting(Tensors inputs) {
  const Tensor both = whole_of({inputs[1], inputs[2]}, inputs[1].rank() - 1);
  if (both.defined()) inputs[1] = inputs[2] = both;
  return inputs;
}

}  // namespace

Tensors lower(const Hardware& hardware, const Attention& attention, const Tensors& inputs) {
  const HeadLayout layout(attention.sizes(specs_of(inputs)), HeadLayout::forward);
  if (!layout.fits(hardware, inputs[0])) return {};
  return Lowered::of(attention, inputs, without_splitting(inputs), {inputs[0].spec()},
                     layout.plan(layout.query_tiles()));
}

Tensors lower(const Hardware& hardware, const AttentionGrad& gradient, const Tensors& inputs) {
  const HeadLayout layout(gradient.sizes(specs_of(inputs)), HeadLayout::gradient);
  if (!layout.fits(hardware, inputs[0])) return {};
  Tensors operands = without_splitting(inputs);
  if (layout.chunks > 1) {
    const HeadLayout sweep(layout, HeadLayout::statistics);
    const TensorSpec pairs{{layout.batch, layout.heads, layout.queries, 2}, DType::float32, inputs[0].device()};
    operands.push_back(
        Lowered::of(Attention(gradient.heads), inputs, operands, {pairs}, sweep.plan(sweep.query_tiles()))[0]);
  }
  // Each split writes a part of the keys' gradients, so there are only as many as fill the chip.
  const int64_t blocks = int64_t{layout.warps == 4 ? 3 : 1} * hardware.multiprocessors;
  const int64_t splits = even_splits(layout.query_tiles(), blocks / layout.blocks_per_split());
  const TensorSpec &queries = inputs[0].spec(), &keys = inputs[1].spec();
  const TensorSpec both = keys.with(keys.shape.with(-1, 2 * layout.channels()));
  const Specs parts = {queries.with(Shape{layout.chunks, queries.shape.count()}),
                       both.with(Shape{splits, both.shape.count()})};
  const Tensors results = Lowered::of(gradient, inputs, operands, parts, layout.plan(splits));
  const Tensors halves = split(sum_of_parts(results[1], both), -1, 2);
  return {sum_of_parts(results[0], queries), halves[0], halves[1]};
}

}  // namespace fovea::cuda
