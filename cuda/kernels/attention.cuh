#pragma once

// Attention on tensor cores, in bfloat16. A chunk of up to 128 keys and values lies in shared memory, and a warp keeps
// the scores of its P::kRows times 16 queries in registers, so no score reaches global memory. Exponentials are in
// base 2. With several chunks, the forward pass also stores the logarithm of each softmax's total, for the gradients.

#include "matrix.cuh"

// The keys meet the queries, and the values meet the output's gradient. Each of these pairs is called a side.
constexpr int kKeySide = 0, kValueSide = 1;

template <typename P>
struct Head {
  using Index = typename P::Index;
  static constexpr int kKeyTiles = P::kChunk / 16, kWidthTiles = P::kWidth / 16, kThreads = 32 * P::kWarps;
  static constexpr int kBlockQueries = 16 * P::kRows * P::kWarps;
  static constexpr int kLines = 2 * P::kRows;  // the queries of which a lane has parts; it shares each with three more
  static constexpr Index kPitch = P::kHeads * P::kWidth;
  static constexpr float kExponentScale = P::kScale * 1.44269504F;
  using Scores = Sums[kKeyTiles][P::kRows];     // of a warp's queries
  using Mixture = Sums[kWidthTiles][P::kRows];  // likewise
  struct Shared {
    SharedMatrix<P::kChunk, P::kWidth> keys[2];
    SharedMatrix<kBlockQueries, P::kWidth> queries[P::kQuerySides];
  };

  // P::kSplits blocks share a head's queries.
  __forceinline__ explicit Head(Operands given) : operands(given), chunk(blockIdx.x) {
    split = take(chunk, P::kSplits);
    channel = take(chunk, P::kHeads) * P::kWidth;
    image = take(chunk, P::kBatch);
    first = split * kBlockQueries;
  }

  __forceinline__ Index keys_left() const { return P::kChunks == 1 ? P::kKeys : P::kKeys - chunk * P::kChunk; }
  __forceinline__ Index index_of(Index query) const { return (image * P::kQueries + query) * kPitch + channel; }

  // The values may be the second half of each row of the keys' tensor.
  __forceinline__ void fetch_chunk(int side) const {
    const Index start = (image * P::kKeys + chunk * P::kChunk) * P::kKeyPitch + side * (P::kKeyPitch - kPitch);
    const BFloat16* source = operand<BFloat16>(operands, 1 + side) + start + channel;
    shared.keys[side].template copy_from<kThreads>(source, P::kKeyPitch, keys_left());
  }
  __forceinline__ void fetch_queries() const {
    unrolled<P::kQuerySides>([&](int side) {
      const BFloat16* source = operand<BFloat16>(operands, side == kKeySide ? 0 : 3) + index_of(first);
      shared.queries[side].template copy_from<kThreads>(source, kPitch, P::kQueries - first);
    });
  }

  // For each chunk, calls early(scores) with `side` of it in shared memory, and then late(scores) with the other side.
  // Either is copied while the other is in use.
  template <typename Early, typename Late>
  __forceinline__ void for_chunks(int side, const Early& early, const Late& late) {
    fetch_queries();
    fetch_chunk(side);
#pragma unroll 1
    for (int round = 0; round < P::kChunks; ++round) {
      if (P::kChunks > 1) finish_copies();
      fetch_chunk(1 - side);
      if (P::kChunks == 1) finish_copies();
      Scores scores;
      early(scores);
      if (P::kChunks > 1) finish_copies();
      if (P::kChunks > 1 && ++chunk < P::kChunks) fetch_chunk(side);
      late(scores);
    }
  }

  __forceinline__ void add_dot_products(Scores& scores, int side) const {
    add_products<kWidthTiles>(
        scores, [&](int row, int part) { return shared.queries[side].first(warp * P::kRows + row, part); },
        [&](int key, int part) { return shared.keys[side].second(key, part); });
  }
  __forceinline__ void add_mixture(Mixture& mixture, const Scores& weights, int side) const {
    add_products<kKeyTiles>(
        mixture, [&](int row, int key) { return weights[key][row].rounded(); },
        [&](int part, int key) { return shared.keys[side].template transposed<Second>(part, key); });
  }

  // As the warp's rows of an operand like the queries.
  __forceinline__ void store_mixture(int position, Mixture& mixture) const {
    for_tiles(mixture, [&](const Sums& sums, int part, int row) {
      const Index query = first + 16 * (warp * P::kRows + row);
      sums.store_to(operand<BFloat16>(operands, position) + index_of(query) + 16 * part, kPitch, P::kQueries - query);
    });
  }

  // A line's value in an operand that has one for each query and head. Null past the last query, or with one chunk.
  __forceinline__ float* statistic(int position, int line) const {
    const Index query = first + 16 * P::kRows * warp + 8 * line + Sums::row(0);
    return P::kChunks > 1 && query < P::kQueries ? operand<float>(operands, position) + index_of(query) / P::kWidth
                                                 : nullptr;
  }

  // Calls visit(value, line, tile, element).
  template <int kTiles, typename Visit>
  static __forceinline__ void for_elements(Sums (&sums)[kTiles][P::kRows], const Visit& visit) {
    for_tiles(sums, [&](Sums& own, int tile, int row) {
      unrolled<8>([&](int i) { visit(own.at[i], 2 * row + i / 2 % 2, tile, i); });
    });
  }

  // Takes the softmax through one more chunk: turns its dot products into weights that are yet to be divided by the
  // total. What was summed with earlier weights must be multiplied by `correction`.
  __forceinline__ void weigh(Scores& scores) {
    if (P::kKeys % P::kChunk != 0 && keys_left() < P::kChunk) {
      for_elements(scores, [&](float& score, int /*line*/, int tile, int i) {
        if (16 * tile + Sums::column(i) >= P::kKeys % P::kChunk) score = negative_infinity();
      });
    }
    const bool is_first = P::kChunks == 1 || chunk == 0;
    unrolled<kLines>([&](int line) {
      float top = negative_infinity();
      for_elements(scores, [&](float score, int own, auto...) { top = own == line ? fmaxf(top, score) : top; });
      top = fmaxf(top, __shfl_xor_sync(kWholeWarp, top, 1));
      top = fmaxf(top, __shfl_xor_sync(kWholeWarp, top, 2)) * kExponentScale;
      if (!is_first) top = fmaxf(top, largest[line]);
      correction[line] = is_first ? 0 : rough_exp2(largest[line] - top);
      largest[line] = top;
      total[line] = is_first ? 0 : total[line] * correction[line];
    });
    for_elements(scores, [&](float& score, int line, auto...) {
      total[line] += score = rough_exp2(fmaf(score, kExponentScale, -largest[line]));
    });
  }

  // Until this is called, a lane has only its own share of each total.
  template <int kTiles>
  __forceinline__ void divide_by_totals(Sums (&sums)[kTiles][P::kRows]) {
    unrolled<kLines>([&](int line) { total[line] = sum_lanes<4>(total[line]); });
    for_elements(sums, [&](float& sum, int line, auto...) { sum *= 1 / total[line]; });
  }

  // What the gradients need to know of a query's other chunks: the logarithm of its softmax's total, and the weighted
  // mean of its weights' gradients.
  __forceinline__ void fetch_statistics() {
    unrolled<kLines>([&](int line) {
      log_total[line] = statistic(4, line) ? *statistic(4, line) : 0;
      mean_grad[line] = statistic(5, line) ? *statistic(5, line) : 0;
    });
  }

  // Computes the weights, and turns their gradients into those of the dot products.
  __forceinline__ void differentiate(Scores& weights, Scores& grads) {
    add_dot_products(weights, kKeySide);
    if constexpr (P::kChunks == 1) {
      weigh(weights);
      divide_by_totals(weights);
      for_elements(grads, [&](float grad, int line, int tile, int i) {
        mean_grad[line] = fmaf(weights[tile][line / 2].at[i], grad, mean_grad[line]);
      });
      unrolled<kLines>([&](int line) { mean_grad[line] = sum_lanes<4>(mean_grad[line]); });
    }
    for_elements(grads, [&](float& grad, int line, int tile, int i) {
      float& weight = weights[tile][line / 2].at[i];
      // The keys past the last are zeros, and so add nothing as long as their weights are finite.
      if (P::kChunks > 1) weight = rough_exp2(fminf(fmaf(weight, kExponentScale, -log_total[line]), 0));
      grad = weight * (grad - mean_grad[line]) * P::kScale;
    });
  }

  Operands operands;
  Shared& shared = shared_memory_as<Shared, P>();
  const int warp = threadIdx.x / 32;
  Index split, image, chunk, channel, first;  // the last is the block's first query
  float largest[kLines], total[kLines], correction[kLines], log_total[kLines], mean_grad[kLines];
};

template <typename P>
__forceinline__ void attention(Operands operands) {
  Head<P> head(operands);
  typename Head<P>::Mixture mixture;
  const auto find_weights = [&](auto& weights) {
    head.add_dot_products(weights, kKeySide);
    head.weigh(weights);
  };
  head.for_chunks(kKeySide, find_weights, [&](const auto& weights) {
    if (P::kChunks > 1)
      head.for_elements(mixture, [&](float& sum, int line, auto...) { sum *= head.correction[line]; });
    head.add_mixture(mixture, weights, kValueSide);
  });
  head.divide_by_totals(mixture);
  head.store_mixture(P::kOutput, mixture);
  unrolled<Head<P>::kLines>([&](int line) {
    float* target = head.statistic(P::kOutput + 1, line);
    if (target && threadIdx.x % 4 == 0) *target = head.largest[line] + log2f(head.total[line]);
  });
}

// The queries' gradient, where there are several chunks.
template <typename P>
__forceinline__ void attention_query_grad(Operands operands) {
  Head<P> head(operands);
  head.fetch_statistics();
  typename Head<P>::Mixture query_grads;
  const auto find_grads = [&](auto& grads) { head.add_dot_products(grads, kValueSide); };
  head.for_chunks(kValueSide, find_grads, [&](auto& grads) {
    typename Head<P>::Scores weights;
    head.differentiate(weights, grads);
    head.add_mixture(query_grads, grads, kKeySide);
  });
  head.store_mixture(P::kOutput, query_grads);
}

// A block takes one chunk. The weights are computed again; then the warps change roles: each adds the block's queries
// to the gradients of 32 keys or 32 values. The outputs are each split's part of those two gradients, apart or side by
// side as the keys and values are, and then, if there is only one chunk, the queries' gradient.
template <typename P>
__forceinline__ void attention_grad(Operands operands) {
  using H = Head<P>;
  struct Shared : H::Shared {
    SharedMatrix<H::kBlockQueries, P::kChunk> factors[2];  // the dot products' gradients, and the weights
  };
  static_assert(P::kWarps / 2 * 2 >= H::kKeyTiles && P::kRows == 1);
  auto& factors = shared_memory_as<Shared, P>().factors;
  H head(operands);
  const int side = head.warp % 2, first_key_tile = head.warp - side;
  head.fetch_chunk(kKeySide);
  head.fetch_chunk(kValueSide);

  Sums side_grads[H::kWidthTiles][2];
  for (; head.first < P::kQueries; head.first += P::kSplits * H::kBlockQueries) {
    head.fetch_queries();
    head.fetch_statistics();
    finish_copies();

    typename H::Scores weights, grads;
    head.add_dot_products(grads, kValueSide);
    head.differentiate(weights, grads);
    unrolled<H::kKeyTiles>([&](int key) {
      grads[key][0].store_to(&factors[kKeySide].at[16 * head.warp][16 * key], factors->kPitch, 16);
      weights[key][0].store_to(&factors[kValueSide].at[16 * head.warp][16 * key], factors->kPitch, 16);
    });
    if constexpr (P::kChunks == 1) {
      typename H::Mixture query_grads;
      head.add_mixture(query_grads, grads, kKeySide);
      head.store_mixture(P::kScratch - 1, query_grads);
    }
    __syncthreads();

    const auto factor = [&](int key, int query) {  // a tile past the chunk's end repeats the last, and is not stored
      return factors[side].template transposed<First>(smaller(first_key_tile + key, H::kKeyTiles - 1), query);
    };
    add_products<P::kWarps>(side_grads, factor, [&](int part, int query) {
      return head.shared.queries[side].template transposed<Second>(part, query);
    });
    __syncthreads();
  }

  BFloat16* target = operand<BFloat16>(operands, P::kOutput);
  if (side == kValueSide)
    target = P::kKeyPitch > H::kPitch ? target + H::kPitch : operand<BFloat16>(operands, P::kOutput + 1);
  target += ((head.split * P::kBatch + head.image) * P::kKeys + head.chunk * P::kChunk) * P::kKeyPitch + head.channel;
  for_tiles(side_grads, [&](const Sums& sums, int part, int tile) {
    const typename P::Index key = 16 * (first_key_tile + tile), keys = smaller(head.keys_left(), P::kChunk);
    sums.store_to(target + key * P::kKeyPitch + 16 * part, P::kKeyPitch, keys - key);
  });
}
