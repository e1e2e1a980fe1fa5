#pragma once

// Attention on tensor cores, in bfloat16. A chunk of up to 128 keys and values lies in shared memory, and a warp keeps
// its 16 queries' scores for them in registers, so no score reaches global memory. These networks reduce their keys, so
// there is mostly one chunk. Exponentials are in base 2.

#include "matrix.cuh"

template <typename P>
struct Head {
  using Index = typename P::Index;
  static constexpr int kKeyTiles = P::kChunk / 16, kWidthTiles = P::kWidth / 16, kBlockQueries = 16 * P::kWarps;
  static constexpr Index kPitch = P::kHeads * P::kWidth;
  using Keys = SharedMatrix<P::kChunk, P::kWidth>;
  using Queries = SharedMatrix<kBlockQueries, P::kWidth>;
  using Scores = Sums[kKeyTiles];     // of a warp's queries
  using Mixture = Sums[kWidthTiles];  // likewise

  // P::kSplits blocks share a head's queries.
  __forceinline__ Head() {
    chunk = blockIdx.x;
    split = take(chunk, P::kSplits);
    const Index head = take(chunk, P::kHeads);
    image = take(chunk, P::kBatch);
    channel = head * P::kWidth;
    queries_start = image * P::kQueries * kPitch + channel;
    statistics_start = (image * P::kHeads + head) * P::kQueries;
  }

  static __forceinline__ int warp() { return threadIdx.x / 32; }
  __forceinline__ Index keys_left() const { return P::kChunks == 1 ? P::kKeys : P::kKeys - chunk * P::kChunk; }

  // The values may be the second half of each row of the keys' tensor.
  __forceinline__ void fetch_keys_and_values(Keys& keys, Keys& values, Operands operands) const {
    constexpr Index kRow = P::kKeyPitch;
    const Index start = (image * P::kKeys + chunk * P::kChunk) * kRow + channel;
    keys.template copy_from<32 * P::kWarps>(operand<BFloat16>(operands, 1) + start, kRow, keys_left());
    values.template copy_from<32 * P::kWarps>(operand<BFloat16>(operands, 2) + start + kRow - kPitch, kRow,
                                              keys_left());
  }
  __forceinline__ void fetch_queries(Queries& matrix, const void* source, Index first) const {
    matrix.template copy_from<32 * P::kWarps>(static_cast<const BFloat16*>(source) + queries_start + first * kPitch,
                                              kPitch, P::kQueries - first);
  }

  static __forceinline__ void add_dot_products(Scores& scores, const Queries& queries, const Keys& keys) {
#pragma unroll
    for (int part = 0; part < kWidthTiles; ++part) {
      const First own = queries.first(warp(), part);
#pragma unroll
      for (int key = 0; key < kKeyTiles; ++key) scores[key].add_product(own, keys.second(key, part));
    }
  }

  static __forceinline__ void add_mixture(Mixture& mixture, const Scores& weights, const Keys& keys) {
#pragma unroll
    for (int key = 0; key < kKeyTiles; ++key) {
      const First own = weights[key].rounded();
#pragma unroll
      for (int part = 0; part < kWidthTiles; ++part)
        mixture[part].add_product(own, keys.template transposed<Second>(part, key));
    }
  }

  // As the warp's rows of a tensor like the queries.
  __forceinline__ void store_mixture(BFloat16* target, Index first, const Mixture& mixture) const {
    const Index row = first + 16 * warp();
#pragma unroll
    for (int part = 0; part < kWidthTiles; ++part) {
      mixture[part].store_to(target + queries_start + row * kPitch + 16 * part, kPitch, P::kQueries - row);
    }
  }

  // Calls visit(tile, element, half): a lane has parts of two rows, and shares each with three neighbours.
  template <int kTiles = kKeyTiles, typename Visit>
  static __forceinline__ void for_elements(const Visit& visit) {
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
#pragma unroll
      for (int element = 0; element < 8; ++element) visit(tile, element, element / 2 % 2);
    }
  }

  __forceinline__ void find_scores(Scores& scores, const Queries& queries, const Keys& keys) const {
    add_dot_products(scores, queries, keys);
    for_elements([&](int key, int element, int /*half*/) {
      float& score = scores[key].at[element];
      const bool is_key = P::kKeys % P::kChunk == 0 || 16 * key + Sums::column(element) < keys_left();
      score = is_key ? score * (P::kScale * 1.44269504F) : negative_infinity();
    });
  }

  // A softmax that meets its scores a chunk at a time.
  struct Softmax {
    // Turns scores into weights that are yet to be divided by the total. What was summed with earlier weights must be
    // multiplied by `correction`.
    __forceinline__ void add(Scores& scores) {
      const float before[2] = {largest[0], largest[1]};
      for_elements([&](int key, int i, int half) { largest[half] = fmaxf(largest[half], scores[key].at[i]); });
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        largest[half] = fmaxf(largest[half], __shfl_xor_sync(kWholeWarp, largest[half], 1));
        largest[half] = fmaxf(largest[half], __shfl_xor_sync(kWholeWarp, largest[half], 2));
        correction[half] = P::kChunks == 1 ? 1 : rough_exp2(before[half] - largest[half]);
        share[half] *= correction[half];
      }
      for_elements([&](int key, int i, int half) {
        share[half] += scores[key].at[i] = rough_exp2(scores[key].at[i] - largest[half]);
      });
    }

    template <int kTiles>
    __forceinline__ void divide(Sums (&sums)[kTiles]) const {
      const float factor[2] = {1 / sum_lanes<4>(share[0]), 1 / sum_lanes<4>(share[1])};
      for_elements<kTiles>([&](int tile, int i, int half) { sums[tile].at[i] *= factor[half]; });
    }

    float largest[2] = {negative_infinity(), negative_infinity()}, share[2] = {}, correction[2];
  };

  // Calls use(weights) for each chunk, while that is in shared memory.
  template <typename Shared, typename Use>
  __forceinline__ void for_chunks(Operands operands, Shared& shared, Softmax& softmax, const Use& use) {
#pragma unroll 1
    for (chunk = 0; chunk < P::kChunks; ++chunk) {
      if (chunk > 0) __syncthreads();
      fetch_keys_and_values(shared.keys, shared.values, operands);
      finish_copies();
      Scores weights;
      find_scores(weights, shared.queries, shared.keys);
      softmax.add(weights);
      use(weights);
    }
  }

  static __forceinline__ void add_weighted(float (&sums)[2], const Scores& weights, const Scores& values) {
    for_elements(
        [&](int key, int i, int half) { sums[half] = fmaf(weights[key].at[i], values[key].at[i], sums[half]); });
  }

  Index split, image, chunk, channel, queries_start, statistics_start;
};

template <typename P>
__forceinline__ void attention(Operands operands) {
  using H = Head<P>;
  struct Shared {
    typename H::Keys keys, values;
    typename H::Queries queries;
  };
  Shared& shared = shared_memory_as<Shared, P>();
  H head;
  const auto first = head.split * H::kBlockQueries;
  head.fetch_queries(shared.queries, operands[0], first);

  typename H::Softmax softmax;
  typename H::Mixture mixture;
  head.for_chunks(operands, shared, softmax, [&](const typename H::Scores& weights) {
    H::template for_elements<H::kWidthTiles>(
        [&](int part, int i, int half) { mixture[part].at[i] *= softmax.correction[half]; });
    H::add_mixture(mixture, weights, shared.values);
  });
  softmax.divide(mixture);
  head.store_mixture(operand<BFloat16>(operands, P::kOutput), first, mixture);
}

// What the gradient needs to know of a query's other chunks: the logarithm of its softmax's total, and the weighted
// mean of its weights' gradients.
template <typename P>
__forceinline__ void attention_statistics(Operands operands) {
  using H = Head<P>;
  struct Shared {
    typename H::Keys keys, values;
    typename H::Queries queries, grads;
  };
  Shared& shared = shared_memory_as<Shared, P>();
  H head;
  const auto first = head.split * H::kBlockQueries;
  head.fetch_queries(shared.queries, operands[0], first);
  head.fetch_queries(shared.grads, operands[3], first);

  typename H::Softmax softmax;
  float dots[2] = {};
  head.for_chunks(operands, shared, softmax, [&](const typename H::Scores& weights) {
    typename H::Scores grads;
    H::add_dot_products(grads, shared.grads, shared.values);
    dots[0] *= softmax.correction[0], dots[1] *= softmax.correction[1];
    H::add_weighted(dots, weights, grads);
  });
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const float total = sum_lanes<4>(softmax.share[half]);
    const float statistics[2] = {softmax.largest[half] + log2f(total), sum_lanes<4>(dots[half]) / total};
    const auto query = first + 16 * H::warp() + Sums::row(2 * half);
    if (query >= P::kQueries || threadIdx.x % 4 != 0) continue;
    store(operand<float>(operands, P::kOutput) + 2 * (head.statistics_start + query), statistics);
  }
}

// A block takes one chunk. The weights are computed again; then the warps change roles: each takes 16 keys, and adds
// the block's queries to their gradients. The first output is each chunk's part of the queries' gradient, and the
// second each split's part of the keys' and values', side by side.
template <typename P>
__forceinline__ void attention_grad(Operands operands) {
  using H = Head<P>;
  using Index = typename P::Index;
  struct Shared {
    typename H::Keys keys, values;
    typename H::Queries queries, grads;
    SharedMatrix<H::kBlockQueries, P::kChunk> weights, score_grads;
  };
  static_assert(P::kWarps >= H::kKeyTiles);
  Shared& shared = shared_memory_as<Shared, P>();
  const H head;
  const int warp = H::warp();
  head.fetch_keys_and_values(shared.keys, shared.values, operands);

  typename H::Mixture key_grads, value_grads;
  for (Index first = head.split * H::kBlockQueries; first < P::kQueries; first += P::kSplits * H::kBlockQueries) {
    head.fetch_queries(shared.queries, operands[0], first);
    head.fetch_queries(shared.grads, operands[3], first);
    finish_copies();

    typename H::Scores weights, grads;
    head.find_scores(weights, shared.queries, shared.keys);
    H::add_dot_products(grads, shared.grads, shared.values);
    float expected[2] = {};
    if constexpr (P::kChunks == 1) {
      typename H::Softmax softmax;
      softmax.add(weights);
      softmax.divide(weights);
      H::add_weighted(expected, weights, grads);
      expected[0] = sum_lanes<4>(expected[0]), expected[1] = sum_lanes<4>(expected[1]);
    } else {
      float statistics[2][2];
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const Index query = first + 16 * warp + Sums::row(2 * half);
        load(statistics[half], operand<float>(operands, 4) + 2 * (head.statistics_start + query), query < P::kQueries);
        expected[half] = statistics[half][1];
      }
      H::for_elements(
          [&](int key, int i, int half) { weights[key].at[i] = rough_exp2(weights[key].at[i] - statistics[half][0]); });
    }
    H::for_elements([&](int key, int i, int half) {
      grads[key].at[i] = weights[key].at[i] * (grads[key].at[i] - expected[half]) * P::kScale;
    });
#pragma unroll
    for (int key = 0; key < H::kKeyTiles; ++key) {
      weights[key].store_to(&shared.weights.at[16 * warp][16 * key], shared.weights.kPitch, 16);
      grads[key].store_to(&shared.score_grads.at[16 * warp][16 * key], shared.score_grads.kPitch, 16);
    }
    typename H::Mixture query_grads;
    H::add_mixture(query_grads, grads, shared.keys);
    head.store_mixture(operand<BFloat16>(operands, P::kOutput) + head.chunk * P::kBatch * P::kQueries * H::kPitch,
                       first, query_grads);
    __syncthreads();

    if (warp < H::kKeyTiles) {
#pragma unroll
      for (int query = 0; query < P::kWarps; ++query) {
        const auto own_weights = shared.weights.template transposed<First>(warp, query);
        const auto own_grads = shared.score_grads.template transposed<First>(warp, query);
#pragma unroll
        for (int part = 0; part < H::kWidthTiles; ++part) {
          key_grads[part].add_product(own_grads, shared.queries.template transposed<Second>(part, query));
          value_grads[part].add_product(own_weights, shared.grads.template transposed<Second>(part, query));
        }
      }
    }
    __syncthreads();
  }

  const Index row = (head.split * P::kBatch + head.image) * P::kKeys + head.chunk * P::kChunk + 16 * warp;
  const Index rows = head.keys_left() - 16 * warp;
  BFloat16* corner = operand<BFloat16>(operands, P::kOutput + 1) + row * 2 * H::kPitch + head.channel;
#pragma unroll
  for (int part = 0; part < H::kWidthTiles; ++part) {
    key_grads[part].store_to(corner + 16 * part, 2 * H::kPitch, rows);
    value_grads[part].store_to(corner + H::kPitch + 16 * part, 2 * H::kPitch, rows);
  }
}
