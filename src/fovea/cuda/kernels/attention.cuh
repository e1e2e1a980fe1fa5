#pragma once

// Attention over few keys, on tensor cores, in bfloat16. All of a head's keys and values fit in shared memory and a
// query's scores fit in registers, so softmax takes one pass and no score reaches global memory. A warp takes 16
// queries. Everything is written in 16 x 16 tiles.

#include "common.cuh"

// A tile of bfloat16 in the layout of mma's first operand.
struct Factor {
  unsigned pairs[4];
};

// A tile of sums. Its layout matches Factor's, so one product feeds the next without leaving the registers.
struct Sums {
  static __forceinline__ int row(int element) { return threadIdx.x % 32 / 4 + 8 * (element / 2 % 2); }
  static __forceinline__ int column(int element) { return threadIdx.x % 4 * 2 + element % 2 + 8 * (element / 4); }

  // Adds a times the transpose of b.
  __forceinline__ void add_product(const Factor& a, const Factor& b) {
    mma_16x8x16(at, a.pairs, b.pairs[0], b.pairs[2]);
    mma_16x8x16(at + 4, a.pairs, b.pairs[1], b.pairs[3]);
  }

  __forceinline__ Factor rounded() const {
    return {{pack_bfloat16(at[0], at[1]), pack_bfloat16(at[2], at[3]), pack_bfloat16(at[4], at[5]),
             pack_bfloat16(at[6], at[7])}};
  }

  // Writes the first `rows` rows.
  template <typename T, typename Index>
  __forceinline__ void store_to(T* corner, Index pitch, Index rows) const {
#pragma unroll
    for (int element = 0; element < 8; element += 2) {
      const float pair[2] = {at[element], at[element + 1]};
      if (row(element) < rows) store(corner + row(element) * pitch + column(element), pair);
    }
  }

  float at[8] = {};
};

template <int kRows, int kColumns>
struct SharedMatrix {
  static constexpr int kPitch = kColumns + 8;  // puts the eight rows of a load in different banks

  // The whole block copies; rows from `rows` on become zeros.
  template <int kThreads, typename Index>
  __forceinline__ void copy_from(const BFloat16* source, Index pitch, Index rows) {
    using Line = Pack<unsigned, 4>;
    constexpr int kLines = kRows * kColumns / 8;
#pragma unroll
    for (int first = 0; first < kLines; first += kThreads) {
      const int line = first + threadIdx.x, row = line / (kColumns / 8), column = line % (kColumns / 8) * 8;
      if (kLines % kThreads != 0 && line >= kLines) break;
      Line values = {};
      if (row < rows) values = *aligned_as<Line>(source + row * pitch + column);
      *aligned_as<Line>(&at[row][column]) = values;
    }
  }

  __forceinline__ Factor tile(int down, int across) const {
    const int lane = threadIdx.x % 32;
    Factor factor;
    load_matrices<false>(factor.pairs, &at[16 * down + lane % 16][16 * across + lane / 16 * 8]);
    return factor;
  }

  // A tile of the transposed matrix.
  __forceinline__ Factor transposed_tile(int down, int across) const {
    const int lane = threadIdx.x % 32;
    Factor factor;
    load_matrices<true>(factor.pairs, &at[16 * across + lane / 16 * 8 + lane % 8][16 * down + lane / 8 % 2 * 8]);
    return factor;
  }

  alignas(16) BFloat16 at[kRows][kPitch];
};

template <typename P>
struct Head {
  using Index = typename P::Index;
  static constexpr int kKeyTiles = (P::kKeys + 15) / 16, kWidthTiles = P::kWidth / 16, kBlockQueries = 16 * P::kWarps;
  static constexpr Index kPitch = P::kHeads * P::kWidth;
  using Keys = SharedMatrix<16 * kKeyTiles, P::kWidth>;
  using Queries = SharedMatrix<kBlockQueries, P::kWidth>;
  using Scores = Sums[kKeyTiles];  // of a warp's queries

  // P::kSplits blocks share a head's queries.
  __forceinline__ Head() {
    image = blockIdx.x;
    split = take(image, P::kSplits);
    channel = take(image, P::kHeads) * P::kWidth;
    queries_start = image * P::kQueries * kPitch + channel;
  }

  static __forceinline__ int warp() { return threadIdx.x / 32; }

  // The values may be the second half of each row of the keys' tensor.
  __forceinline__ void fetch_keys_and_values(Keys& keys, Keys& values, Operands operands) const {
    constexpr Index kRow = P::kKeyPitch;
    const Index start = image * P::kKeys * kRow + channel;
    keys.template copy_from<32 * P::kWarps>(operand<BFloat16>(operands, 1) + start, kRow, P::kKeys);
    values.template copy_from<32 * P::kWarps>(operand<BFloat16>(operands, 2) + start + kRow - kPitch, kRow, P::kKeys);
  }
  __forceinline__ void fetch_queries(Queries& matrix, const void* source, Index first) const {
    matrix.template copy_from<32 * P::kWarps>(static_cast<const BFloat16*>(source) + queries_start + first * kPitch,
                                              kPitch, P::kQueries - first);
  }

  static __forceinline__ void add_dot_products(Scores& scores, const Queries& queries, const Keys& keys) {
#pragma unroll
    for (int part = 0; part < kWidthTiles; ++part) {
      const Factor own = queries.tile(warp(), part);
#pragma unroll
      for (int key = 0; key < kKeyTiles; ++key) scores[key].add_product(own, keys.tile(key, part));
    }
  }

  // Calls visit(tile, element, half): a lane has parts of two rows, and shares each with three neighbours.
  template <typename Visit>
  static __forceinline__ void for_scores(const Visit& visit) {
#pragma unroll
    for (int key = 0; key < kKeyTiles; ++key) {
#pragma unroll
      for (int element = 0; element < 8; ++element) visit(key, element, element / 2 % 2);
    }
  }

  static __forceinline__ void softmax(Scores& scores) {
    float largest[2] = {negative_infinity(), negative_infinity()}, total[2] = {};
    for_scores([&](int key, int element, int half) {
      float& score = scores[key].at[element];
      score = 16 * key + Sums::column(element) < P::kKeys ? score * P::kScale : negative_infinity();
      largest[half] = fmaxf(largest[half], score);
    });
#pragma unroll
    for (int step = 0; step < 4; ++step) {
      largest[step / 2] = fmaxf(largest[step / 2], __shfl_xor_sync(kWholeWarp, largest[step / 2], 1 + step % 2));
    }
    for_scores([&](int key, int element, int half) {
      total[half] += scores[key].at[element] = __expf(scores[key].at[element] - largest[half]);
    });
    const float factor[2] = {1 / sum_lanes<4>(total[0]), 1 / sum_lanes<4>(total[1])};
    for_scores([&](int key, int element, int half) { scores[key].at[element] *= factor[half]; });
  }

  // Writes `weights` times `keys` as the warp's rows of a tensor like the queries.
  __forceinline__ void store_mixture(void* target, Index first, const Scores& weights, const Keys& keys) const {
    const Index row = first + 16 * warp();
#pragma unroll
    for (int part = 0; part < kWidthTiles; ++part) {
      Sums mixture;
#pragma unroll
      for (int key = 0; key < kKeyTiles; ++key)
        mixture.add_product(weights[key].rounded(), keys.transposed_tile(part, key));
      mixture.store_to(static_cast<BFloat16*>(target) + queries_start + row * kPitch + 16 * part, kPitch,
                       P::kQueries - row);
    }
  }

  Index split, image, channel, queries_start;
};

template <typename P>
__forceinline__ void attention(Operands operands) {
  using H = Head<P>;
  struct Shared {
    typename H::Keys keys, values;
    typename H::Queries queries;
  };
  static_assert(sizeof(Shared) == P::kSharedBytes);
  Shared& shared = *static_cast<Shared*>(dynamic_shared_memory());
  const H head;
  const auto first = head.split * H::kBlockQueries;
  head.fetch_queries(shared.queries, operands[0], first);
  head.fetch_keys_and_values(shared.keys, shared.values, operands);
  __syncthreads();

  typename H::Scores weights;
  H::add_dot_products(weights, shared.queries, shared.keys);
  H::softmax(weights);
  head.store_mixture(operands[P::kOutput], first, weights, shared.values);
}

// The weights are computed again. Then the warps change roles: each takes 16 keys, and adds the block's queries to
// their gradients. The second output is each split's part of those, with keys and values side by side.
template <typename P>
__forceinline__ void attention_grad(Operands operands) {
  using H = Head<P>;
  using Index = typename P::Index;
  struct Shared {
    typename H::Keys keys, values;
    typename H::Queries queries, grads;
    SharedMatrix<H::kBlockQueries, 16 * H::kKeyTiles> weights, score_grads;
  };
  static_assert(sizeof(Shared) == P::kSharedBytes && P::kWarps >= H::kKeyTiles);
  Shared& shared = *static_cast<Shared*>(dynamic_shared_memory());
  const H head;
  const int warp = H::warp();
  head.fetch_keys_and_values(shared.keys, shared.values, operands);

  Sums key_grads[H::kWidthTiles], value_grads[H::kWidthTiles];
  for (Index first = head.split * H::kBlockQueries; first < P::kQueries; first += P::kSplits * H::kBlockQueries) {
    head.fetch_queries(shared.queries, operands[0], first);
    head.fetch_queries(shared.grads, operands[3], first);
    __syncthreads();

    typename H::Scores weights, grads;
    H::add_dot_products(weights, shared.queries, shared.keys);
    H::softmax(weights);
    H::add_dot_products(grads, shared.grads, shared.values);
    float dots[2] = {};
    H::for_scores(
        [&](int key, int i, int half) { dots[half] = fmaf(weights[key].at[i], grads[key].at[i], dots[half]); });
    const float expected[2] = {sum_lanes<4>(dots[0]), sum_lanes<4>(dots[1])};
    H::for_scores([&](int key, int i, int half) {
      grads[key].at[i] = weights[key].at[i] * (grads[key].at[i] - expected[half]) * P::kScale;
    });
#pragma unroll
    for (int key = 0; key < H::kKeyTiles; ++key) {
      weights[key].store_to(&shared.weights.at[16 * warp][16 * key], shared.weights.kPitch, 16);
      grads[key].store_to(&shared.score_grads.at[16 * warp][16 * key], shared.score_grads.kPitch, 16);
    }
    head.store_mixture(operands[P::kOutput], first, grads, shared.keys);
    __syncthreads();

    if (warp < H::kKeyTiles) {
#pragma unroll
      for (int query = 0; query < P::kWarps; ++query) {
        const Factor own_weights = shared.weights.transposed_tile(warp, query);
        const Factor own_grads = shared.score_grads.transposed_tile(warp, query);
#pragma unroll
        for (int part = 0; part < H::kWidthTiles; ++part) {
          key_grads[part].add_product(own_grads, shared.queries.transposed_tile(part, query));
          value_grads[part].add_product(own_weights, shared.grads.transposed_tile(part, query));
        }
      }
    }
    __syncthreads();
  }

  const Index row = (head.split * P::kBatch + head.image) * P::kKeys + 16 * warp, rows = P::kKeys - 16 * warp;
  BFloat16* corner = operand<BFloat16>(operands, P::kOutput + 1) + row * 2 * H::kPitch + head.channel;
#pragma unroll
  for (int part = 0; part < H::kWidthTiles; ++part) {
    key_grads[part].store_to(corner + 16 * part, 2 * H::kPitch, rows);
    value_grads[part].store_to(corner + H::kPitch + 16 * part, 2 * H::kPitch, rows);
  }
}
