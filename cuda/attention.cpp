#include <algorithm>
#include <array>
#include <cmath>

#include "fovea/cuda/families.h"

namespace fovea::cuda {
namespace {

// How a block holds a head; see kernels/attention.cuh.
struct HeadLayout : AttentionSizes {
  enum Pass { forward, query_gradient, gradient };

  // A warp takes `query_rows` times 16 queries, and has registers for 128 scores of each 16. Where the gradients need
  // several chunks anyway, they take half as many, so that three blocks share a multiprocessor.
  HeadLayout(const AttentionSizes& sizes, Pass which, int64_t query_rows = 1)
      : AttentionSizes(sizes),
        pass(which),
        rows(query_rows),
        chunks(ceil_div(keys, keys <= 128 ? 128 : (pass == forward ? 128 : 64) / rows)),
        chunk(ceil_div(keys, 16 * chunks) * 16),
        warps(pass == gradient ? std::max<int64_t>(4, ceil_div(chunk, 32) * 2) : 4) {}

  int64_t block_queries() const { return 16 * rows * warps; }
  int64_t query_tiles() const { return ceil_div(queries, block_queries()); }
  // Each block of the gradient takes one chunk.
  int64_t blocks_per_split() const { return batch * heads * (pass == gradient ? chunks : 1); }

  size_t shared_bytes() const {
    return 2 * shared_matrix_bytes(chunk, head_width) +
           (pass == forward ? 1 : 2) * shared_matrix_bytes(block_queries(), head_width) +
           (pass == gradient ? 2 : 0) * shared_matrix_bytes(block_queries(), chunk);
  }

  bool fits(const Hardware& hardware, const Tensor& given_queries) const {
    return given_queries.dtype() == DType::bfloat16 && given_queries.count() > 0 && hardware.architecture >= 80 &&
           head_width % 16 == 0 && head_width <= 64 && shared_bytes() <= hardware.shared_bytes;
  }

  Work work(const Step& step, int64_t splits) const {
    constexpr std::array kFunctions = {"attention", "attention_query_grad", "attention_grad"};
    Specialization kernel(step, "attention.cuh", kFunctions[pass]);
    kernel.set("kBatch", batch).set("kQueries", queries).set("kKeys", keys).set("kHeads", heads).set("kRows", rows);
    kernel.set("kWidth", head_width).set("kWarps", warps).set("kSplits", splits).set("kSharedBytes", shared_bytes());
    kernel.set("kChunks", chunks).set("kChunk", chunk).set("kKeyPitch", step.input_specs[1].shape[-1]);
    kernel.set("kQuerySides", pass == forward ? 1 : 2).leave_room_for(block_queries() == 64 ? 3 : 1);
    kernel.declare(fmt::format("static constexpr float kScale = {};", literal(1 / std::sqrt(head_width))));
    return kernel.on_blocks(blocks_per_split() * splits, 32 * warps, shared_bytes());
  }

  // For the passes in which a block goes through all chunks. A warp with twice the queries loads each key half as
  // often, but leaves fewer blocks to fill the GPU.
  Work sweep(Planner& /*planner*/, const Step& step) const {
    const HeadLayout tall(*this, pass, 2);
    Work usual = work(step, query_tiles());
    if (chunks > 1) usual.rivals = {tall.work(step, tall.query_tiles())};
    return usual;
  }

  Pass pass;
  int64_t rows, chunks, chunk, warps;
};

// Keys and values that are the two halves of one projection are read where they lie.
Tensors without_splitting(Tensors inputs) {
  const Tensor both = whole_of({inputs[1], inputs[2]}, inputs[1].rank() - 1);
  if (both.defined()) inputs[1] = inputs[2] = both;
  return inputs;
}

// The result and, with several chunks, the logarithm of each softmax's total.
Tensors attend(const HeadLayout& layout, const Tensors& inputs) {
  const TensorSpec totals{{layout.batch, layout.queries, layout.heads}, DType::float32, inputs[0].device()};
  const Specs results = layout.chunks > 1 ? Specs{inputs[0].spec(), totals} : Specs{inputs[0].spec()};
  const auto plan = std::bind_front(&HeadLayout::sweep, layout);
  return Lowered::of(Attention(layout.heads), inputs, without_splitting(inputs), results, plan);
}

}  // namespace

Tensors lower(const Hardware& hardware, const Attention& attention, const Tensors& inputs) {
  const HeadLayout layout(attention.sizes(specs_of(inputs)), HeadLayout::forward);
  return layout.fits(hardware, inputs[0]) ? Tensors{attend(layout, inputs)[0]} : Tensors{};
}

Tensors lower(const Hardware& hardware, const AttentionGrad& gradient, const Tensors& inputs) {
  const HeadLayout layout(gradient.sizes(specs_of(inputs)), HeadLayout::gradient);
  if (!layout.fits(hardware, inputs[0])) return {};
  // Each split writes a part of the keys' gradients, so there are only as many as fill the chip.
  const int64_t blocks = int64_t{layout.warps == 4 ? 3 : 1} * hardware.multiprocessors;
  const int64_t splits = even_splits(layout.query_tiles(), blocks / layout.blocks_per_split());
  Tensors operands = without_splitting(inputs);
  const TensorSpec queries = inputs[0].spec(), keys = operands[1].spec();
  const bool is_apart = keys == inputs[1].spec();
  Specs outputs(is_apart ? 2 : 1, keys.with(Shape{splits, keys.shape.count()}));
  if (layout.chunks == 1) {
    outputs.push_back(queries);
  } else {
    // `simplify` finds that the forward pass has computed these already.
    const Tensors forward = attend({layout, HeadLayout::forward}, {inputs[0], inputs[1], inputs[2]});
    const Shape by_head = {-1, layout.head_width};
    append(operands, {forward[1], sum(widen(reshape(forward[0], by_head)) * widen(reshape(inputs[3], by_head)), {1})});
  }
  const auto plan = [=](Planner& /*planner*/, const Step& step) { return layout.work(step, splits); };
  const Tensors results = Lowered::of(gradient, inputs, operands, outputs, plan);
  const Tensor first = sum_of_parts(results[0], keys);
  const Tensors sides = is_apart ? Tensors{first, sum_of_parts(results[1], keys)} : split(first, -1, 2);
  if (layout.chunks == 1) return {results.back(), sides[0], sides[1]};
  auto sweep = std::make_shared<Lowered>("attention_query_grad", gradient.attributes(), Specs{queries});
  sweep->plan = std::bind_front(&HeadLayout::sweep, HeadLayout(layout, HeadLayout::query_gradient));
  return {apply_one(sweep, operands), sides[0], sides[1]};
}

}  // namespace fovea::cuda
