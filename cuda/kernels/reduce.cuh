#pragma once

// Sums that fill the chip whatever their shape, and give the same bits every time.
//
// A block takes a tile of the sums, with P::kReducedThreads threads for each. Where there are too few sums to go
// round, several blocks split each one's terms and leave their parts in scratch memory. The block that finishes last
// adds those in a fixed order, which saves a second launch and needs no floating-point atomics.
// One "sum" is an array of values, such as a vector of channels.

#include "common.cuh"

struct Adding {
  static float identity(int /*value*/) { return 0; }
  static float combine(int /*value*/, float a, float b) { return a + b; }
};

// A thread's place in its block.
template <typename P>
struct Tile {
  static constexpr int kTerms = P::kReducedThreads, kSums = kBlockThreads / kTerms;
  static constexpr int kTermStride = P::kKeptFastest ? kSums : 1;

  static int sum() { return P::kKeptFastest ? threadIdx.x % kSums : threadIdx.x / kTerms; }
  static int term() { return P::kKeptFastest ? threadIdx.x / kSums % kTerms : threadIdx.x % kTerms; }
};

// Leaves the block's result with the threads of term 0. The whole block must call it.
template <typename P, typename Rule, typename T, int kValues>
__forceinline__ void combine_block(T (&values)[kValues]) {
  using Place = Tile<P>;
  constexpr int kInWarp = Place::kTermStride >= 32 ? 1 : smaller(Place::kTerms, 32 / Place::kTermStride);
  constexpr int kWarps = Place::kTerms / kInWarp;
#pragma unroll
  for (int step = 1; step < kInWarp; step *= 2) {
#pragma unroll
    for (int i = 0; i < kValues; ++i) {
      values[i] = Rule::combine(i, values[i], __shfl_xor_sync(kWholeWarp, values[i], step * Place::kTermStride));
    }
  }
  if constexpr (kWarps > 1) {
    constexpr int kAtOnce = smaller<int>(kValues, 16384 / (kWarps * Place::kSums * sizeof(T)));
    __shared__ T parts[kWarps][kAtOnce][Place::kSums];
#pragma unroll
    for (int first = 0; first < kValues; first += kAtOnce) {
      if (Place::term() % kInWarp == 0) {
#pragma unroll
        for (int i = first; i < smaller(first + kAtOnce, kValues); ++i) {
          parts[Place::term() / kInWarp][i - first][Place::sum()] = values[i];
        }
      }
      __syncthreads();
      if (Place::term() == 0) {
#pragma unroll 1
        for (int warp = 1; warp < kWarps; ++warp) {
#pragma unroll
          for (int i = first; i < smaller(first + kAtOnce, kValues); ++i) {
            values[i] = Rule::combine(i, values[i], parts[warp][i - first][Place::sum()]);
          }
        }
      }
      __syncthreads();
    }
  }
}

// Whether all the others of `blocks` blocks have been here, with their writes visible. The counter returns to zero.
__forceinline__ bool is_last_block(unsigned* counter, unsigned blocks) {
  __shared__ bool last;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    last = atomicInc(counter, blocks - 1) == blocks - 1;
    __threadfence();
  }
  __syncthreads();
  return last;
}

// The sizes of one reduction, and which of its blocks this is.
template <typename Index>
struct Share {
  Index kept, reduced;
  int splits, block;
  void* scratch;
  unsigned* counters;
};

// Calls add(sum, term, values) once for each term of each sum, and finish(sum, values) once for each sum.
// kInFlight terms are unrolled, so that their loads overlap.
template <typename P, typename Rule, typename T, int kValues, int kInFlight, typename Add, typename Finish>
__forceinline__ void reduce_share(const Share<typename P::Index>& share, const Add& add, const Finish& finish) {
  using Index = typename P::Index;
  using Place = Tile<P>;
  const int tiles = (share.kept + Place::kSums - 1) / Place::kSums;
  // With constant sizes, the first test lets the loop over terms unroll fully.
  const int split = share.splits == 1 ? 0 : share.block / tiles, tile = share.block - split * tiles;
  const Index sum = Index{tile} * Place::kSums + Place::sum();
  T values[kValues];
  const auto clear = [&] {
#pragma unroll
    for (int i = 0; i < kValues; ++i) values[i] = Rule::identity(i);
  };

  clear();
  if (sum < share.kept) {
#pragma unroll kInFlight
    for (Index term = split * Place::kTerms + Place::term(); term < share.reduced;
         term += share.splits * Place::kTerms) {
      add(sum, term, values);
    }
  }
  combine_block<P, Rule>(values);

  if (share.splits > 1) {
    T* parts = static_cast<T*>(share.scratch) + tile * share.splits * kValues * Place::kSums + Place::sum();
    if (Place::term() == 0) {
#pragma unroll
      for (int i = 0; i < kValues; ++i) parts[(split * kValues + i) * Place::kSums] = values[i];
    }
    if (!is_last_block(share.counters + tile, share.splits)) return;
    clear();
#pragma unroll 2
    for (int other = Place::term(); other < share.splits; other += Place::kTerms) {
#pragma unroll
      for (int i = 0; i < kValues; ++i) {
        values[i] = Rule::combine(i, values[i], __ldcg(parts + (other * kValues + i) * Place::kSums));
      }
    }
    combine_block<P, Rule>(values);
  }
  if (Place::term() == 0 && sum < share.kept) finish(sum, values);
}

// The share of a kernel that Specialization::reducing made.
template <typename P>
__forceinline__ Share<typename P::Index> own_share(Operands operands) {
  const int block = blockIdx.x;
  return {P::kKept, P::kReduced, P::kSplits, block, operands[P::kScratch], operand<unsigned>(operands, P::kTable)};
}

template <typename P, int kValues, int kInFlight = 4, typename Add, typename Finish>
__forceinline__ void sum_up(Operands operands, const Add& add, const Finish& finish) {
  reduce_share<P, Adding, float, kValues, kInFlight>(own_share<P>(operands), add, finish);
}

// A thread's share of a kernel that Specialization::reducing_in_parts made.
template <typename P>
struct Parts {
  using Index = typename P::Index;
  using Place = Tile<P>;
  static constexpr int kTiles = (P::kKept + Place::kSums - 1) / Place::kSums;

  // Calls add(term) for this thread's terms, and then combines the block's `values`.
  template <int kValues, typename Add>
  __forceinline__ void add_up(float (&values)[kValues], const Add& add) const {
#pragma unroll 1
    for (Index term = split * Place::kTerms + Place::term(); term < P::kReduced && sum < P::kKept;
         term += P::kSplits * Place::kTerms) {
      add(term);
    }
    combine_block<P, Adding>(values);
  }

  // To an output of [splits, sums, kCount].
  template <int kCount>
  __forceinline__ void store_to(void* output, const float* values) const {
    if (Place::term() != 0 || sum >= P::kKept) return;
#pragma unroll
    for (int i = 0; i < kCount; ++i) static_cast<float*>(output)[(split * P::kKept + sum) * kCount + i] = values[i];
  }

  Index split = blockIdx.x / kTiles, sum = Index(blockIdx.x % kTiles) * Place::kSums + Place::sum();
};
