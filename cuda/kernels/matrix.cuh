#pragma once

// Products on tensor cores, in bfloat16, in tiles of 16 x 16.

#include "common.cuh"

// Calls visit(i) for each i below kCount, unrolled, so that the arrays which it indexes can stay in registers.
template <int kCount, typename Visit>
__forceinline__ void unrolled(const Visit& visit) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) visit(i);
}

// A tile of bfloat16, as the first or the second operand of a product. Its four quarters are in the order that the
// instruction wants its registers in: the first's go down and then across, the second's across and then down.
template <bool kIsSecond>
struct Factor {
  // The lane that would point at the same row of a first factor.
  static __forceinline__ int lane() {
    const int own = threadIdx.x % 32;
    return kIsSecond ? own % 8 + own / 16 * 8 + own / 8 % 2 * 16 : own;
  }

  unsigned pairs[4];
};
using First = Factor<false>;
using Second = Factor<true>;

// A tile of sums. Its layout matches a first factor's, so one product feeds the next without leaving the registers.
struct Sums {
  static __forceinline__ int row(int element) { return threadIdx.x % 32 / 4 + 8 * (element / 2 % 2); }
  static __forceinline__ int column(int element) { return threadIdx.x % 4 * 2 + element % 2 + 8 * (element / 4); }

  // Adds a times the transpose of b.
  __forceinline__ void add_product(const First& a, const Second& b) {
    mma_16x8x16(at, a.pairs, b.pairs[0], b.pairs[1]);
    mma_16x8x16(at + 4, a.pairs, b.pairs[2], b.pairs[3]);
  }

  __forceinline__ First rounded() const {
    return {{pack_bfloat16(at[0], at[1]), pack_bfloat16(at[2], at[3]), pack_bfloat16(at[4], at[5]),
             pack_bfloat16(at[6], at[7])}};
  }

  // Writes the first `rows` rows.
  template <typename T, typename Index>
  __forceinline__ void store_to(T* corner, Index pitch, Index rows) const {
    unrolled<4>([&](int i) {
      const float pair[2] = {at[2 * i], at[2 * i + 1]};
      if (row(2 * i) < rows) store(corner + row(2 * i) * pitch + column(2 * i), pair);
    });
  }

  float at[8] = {};
};

// Calls visit(tile, column, row) for a matrix of tiles.
template <int kColumns, int kRows, typename Visit>
__forceinline__ void for_tiles(Sums (&sums)[kColumns][kRows], const Visit& visit) {
  unrolled<kColumns * kRows>([&](int i) { visit(sums[i / kRows][i % kRows], i / kRows, i % kRows); });
}

// Adds the product of two matrices, whose tiles first(row, part) and second(column, part) give. Each is asked for once,
// so the more sums a warp holds, the less it loads for each.
template <int kParts, int kColumns, int kRows, typename GetFirst, typename GetSecond>
__forceinline__ void add_products(Sums (&sums)[kColumns][kRows], const GetFirst& first, const GetSecond& second) {
  unrolled<kParts>([&](int part) {
    First own[kRows];
    unrolled<kRows>([&](int row) { own[row] = first(row, part); });
    unrolled<kColumns>([&](int column) {
      const Second other = second(column, part);
      unrolled<kRows>([&](int row) { sums[column][row].add_product(own[row], other); });
    });
  });
}

template <int kRows, int kColumns>
struct SharedMatrix {
  static constexpr int kPitch = kColumns + 8;  // puts the eight rows of a load in different banks

  // The whole block starts copies, in units of kUnit elements; finish_copies waits for them. locate(row, column) gives
  // a unit's index in `source`, or -1 for zeros. Unrolling saves arithmetic, but costs registers.
  template <int kThreads, int kUnit = 8, int kUnroll = 4, typename Locate>
  __forceinline__ void fill(const BFloat16* source, const Locate& locate) {
    constexpr int kInRow = kColumns / kUnit, kUnits = kRows * kInRow;
#pragma unroll kUnroll
    for (unsigned first = 0; first < kUnits; first += kThreads) {
      const unsigned unit = first + threadIdx.x % kThreads, row = unit / kInRow, column = unit % kInRow * kUnit;
      const auto index = locate(row, column);
      if (unit < kUnits) start_copy<2 * kUnit>(&at[row][column], source + (index < 0 ? 0 : index), index >= 0);
    }
  }

  // Rows from `rows` on become zeros.
  template <int kThreads, typename Index>
  __forceinline__ void copy_from(const BFloat16* source, Index pitch, Index rows) {
    fill<kThreads, 8, 32>(source, [&](int row, int column) { return row < rows ? row * pitch + column : -1; });
  }

  // Sixteen rows, `stride` apart, from any row on.
  template <typename F>
  __forceinline__ F rows_from(int row, int stride, int across) const {
    F factor;
    load_matrices<false>(factor.pairs, &at[row + F::lane() % 16 * stride][16 * across + F::lane() / 16 * 8]);
    return factor;
  }
  __forceinline__ First first(int down, int across) const { return rows_from<First>(16 * down, 1, across); }
  __forceinline__ Second second(int down, int across) const { return rows_from<Second>(16 * down, 1, across); }

  // With 16 values of one row on its diagonal.
  __forceinline__ Second diagonal(int row, int across) const {
    const unsigned mask = Sums::row(0) / 2 == threadIdx.x % 4 ? 0xffffU << Sums::row(0) % 2 * 16 : 0;
    const unsigned* pairs = aligned_as<unsigned>(&at[row][16 * across + Sums::column(0)]);
    return {{pairs[0] & mask, 0, 0, pairs[4] & mask}};
  }

  // A tile of the transposed matrix.
  template <typename F>
  __forceinline__ F transposed(int down, int across) const {
    const int lane = F::lane();
    F factor;
    load_matrices<true>(factor.pairs, &at[16 * across + lane / 16 * 8 + lane % 8][16 * down + lane / 8 % 2 * 8]);
    return factor;
  }

  alignas(16) BFloat16 at[kRows][kPitch];
};

// The launch's dynamic shared memory, which the host must have made large enough.
template <typename Shared, typename P>
__forceinline__ Shared& shared_memory_as() {
  static_assert(sizeof(Shared) <= P::kSharedBytes);
  return *static_cast<Shared*>(dynamic_shared_memory());
}
