#include "fovea/cpu/micro_kernel.h"

namespace fovea::cpu {
namespace {

// One word of depth. `left(row, vector)` gives the address of the left factor.
template <typename T, int kVectors, int kCount, typename Left>
FOVEA_INLINE void multiply_step(Floats (&sums)[kCount], const Left& left, const float* right) {
  FOVEA_UNROLL
  for (int i = 0; i < kCount; ++i) {
    float word;
    std::memcpy(&word, left(i / kVectors, i % kVectors), sizeof word);
    sums[i] = multiply_add<T>(sums[i], splat(word), load(right + i % kVectors * kLanes));
  }
}

// Rows from `first_row` to `end_row`, `kRows` at a time. Only the last vector of columns can be partial.
template <typename T, Left kLayout, int kRows, int kVectors>
[[gnu::flatten, gnu::noinline]] void multiply_tiles(const PackedProduct<T, kLayout>& p, Prefetches& prefetches,
                                                    int64_t first_row, int64_t end_row) {
  constexpr int kRun = kLanes / kPerWord<T>;
  auto [first, second] = prefetches;
  for (int64_t row = first_row; row < end_row; row += kTileRows) {
    const int64_t stride = kLayout == Left::across_rows ? p.row_stride : kPanelColumns;
    const auto result = [=, sums = p.sums](int i) {
      return sums + (row + i / kVectors) * stride + i % kVectors * kLanes;
    };
    Floats sums[kRows * kVectors];
    FOVEA_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) {
      sums[i] = Floats{};
      if (i % kVectors * kVectorBytes % 64 == 0) __builtin_prefetch(result(i));
    }
    const Word* left = static_cast<const Word*>(p.left) + p.place(row, 0, p.depth);
    const auto* right = static_cast<const float*>(p.panel);
    for (const float* end = right + p.depth * kVectors * kLanes; right != end; left += p.place(0, kRun, 0)) {
      FOVEA_UNROLL
      for (int k = 0; k < kRun; ++k, right += kVectors * kLanes) {
        k % 4 < 3 ? first() : second();
        __builtin_prefetch(right + 128);
        multiply_step<T, kVectors>(
            sums, [&](int r, int) { return left + p.place(r, k, 0); }, right);
      }
    }
    const bool adds = p.adds, lacks_a_row = row + kRows > end_row;
    FOVEA_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) {
      if (i / kVectors < kRows - 1 || !lacks_a_row) store(result(i), adds ? sums[i] + load(result(i)) : sums[i]);
    }
  }
  prefetches = {first, second};
}

template <typename T, typename Out, int kRows, int kVectors, int kGroups = 1>
[[gnu::flatten, gnu::noinline]] void multiply_tiles(const PanelProduct<T, Out>& p, Prefetcher& upcoming,
                                                    int64_t first_row, int64_t end_row) {
  const int64_t step = p.left_step * sizeof(Word);
  const int64_t group_step = p.segment_depth * sizeof(Word);
  Prefetcher prefetch = upcoming;
  const T* const* tile = p.left + first_row / kTileRows * p.tile_step;

  for (int64_t row = first_row; row < end_row; row += kTileRows, tile += p.tile_step) {
    const int64_t* starts = p.row_starts + row;
    const auto prefetch_tile = [&](const Out* corner) FOVEA_INLINE_LAMBDA {
      FOVEA_UNROLL
      for (int i = 0; i < kRows * kVectors; ++i) {
        if (i % kVectors * kLanes * sizeof(Out) % 64 == 0)
          __builtin_prefetch(corner + starts[i / kVectors] + i % kVectors * kLanes);
      }
    };
    prefetch_tile(p.output + p.first_column);
    if (p.epilogue.residual) prefetch_tile(p.epilogue.residual + p.first_column);
    Floats sums[kRows * kVectors];
    FOVEA_UNROLL
    for (Floats& sum : sums) sum = Floats{};

    const auto* right = reinterpret_cast<const float*>(p.panel);
    const T* const* pointers = tile;
    for (int64_t segment = 0; segment < p.segments; ++segment, pointers += kTileRows) {
      const char* left[kRows];
      FOVEA_UNROLL
      for (int r = 0; r < kRows; ++r) left[r] = reinterpret_cast<const char*>(pointers[r]);
      int64_t offset = p.left_offset * sizeof(Word);
      for (const float* end = right + p.segment_depth * kVectors * kLanes; right != end; right += kVectors * kLanes) {
        prefetch();
        multiply_step<T, kVectors>(
            sums, [&](int r, int v) { return left[r] + offset + v * kGroups / kVectors * group_step; }, right);
        offset += step;
        asm("" : "+r"(offset));  // Or the compiler would advance a pointer for each row, which crowds out the products.
      }
    }
    if (const float* earlier = p.earlier_sums) {
      FOVEA_UNROLL
      for (int i = 0; i < kRows * kVectors; ++i)
        sums[i] += load(earlier + (row + i / kVectors) * kPanelColumns + i % kVectors * kLanes);
    }
    int64_t places[kRows];
    std::copy_n(starts, kRows, places);
    const EpilogueOperands<Out> epilogue = p.epilogue;
    const int64_t last_count = kGroups > 1 ? kLanes : p.columns - (kVectors - 1) * kLanes;
    last_count == kLanes ? epilogue.template finish<kVectors>(sums, p.output, places, p.first_column, kLanes)
                         : epilogue.template finish<kVectors>(sums, p.output, places, p.first_column, last_count);
  }
  upcoming = prefetch;
}

// Calls `multiply.operator()<rows, vectors>(first row, end row)` for the whole tiles, and then for a lower last one.
template <int kVectors = kPanelVectors, typename Multiply>
FOVEA_INLINE void for_tile_shapes(int64_t rows, int64_t columns, const Multiply& multiply) {
  if constexpr (kVectors > 1) {
    if (columns <= (kVectors - 1) * kLanes) return for_tile_shapes<kVectors - 1>(rows, columns, multiply);
  }
  const int64_t left_over = rows % kTileRows, whole = left_over > 4 ? rows : rows - left_over;
  if (whole > 0) multiply.template operator()<kTileRows, kVectors>(0, whole);
  if (whole + 2 < rows) return multiply.template operator()<4, kVectors>(whole, rows);
  if (whole < rows) multiply.template operator()<2, kVectors>(whole, rows);
}

// Exchanges one bit of the row's index with that of the lane's, and then each higher one.
template <int kBit = 1>
FOVEA_INLINE void transpose(Floats (&rows)[kLanes]) {
  const auto pick = []<int kFrom, int... kLane>(Floats a, Floats b, std::integer_sequence<int, kLane...>) {
    return __builtin_shufflevector(a, b, (kLane & kBit ? kLanes + kLane - kBit + kFrom : kLane + kFrom)...);
  };
  constexpr auto kAll = std::make_integer_sequence<int, kLanes>{};
  FOVEA_UNROLL
  for (int i = 0; i < kLanes; ++i) {
    if (i & kBit) continue;
    const Floats a = rows[i], b = rows[i + kBit];
    rows[i] = pick.template operator()<0>(a, b, kAll);
    rows[i + kBit] = pick.template operator()<kBit>(a, b, kAll);
  }
  if constexpr (2 * kBit < kLanes) transpose<2 * kBit>(rows);
}

}  // namespace

template <typename T, typename Out>
void PanelProduct<T, Out>::run(Prefetcher& prefetch) const {
  if (groups == 2) return multiply_tiles<T, Out, kTileRows, kPanelVectors, 2>(*this, prefetch, 0, rows);
  if (groups > 2) return multiply_tiles<T, Out, kTileRows, kPanelVectors, kPanelVectors>(*this, prefetch, 0, rows);
  for_tile_shapes(rows, columns, [&]<int kRows, int kVectors>(int64_t first, int64_t end) {
    multiply_tiles<T, Out, kRows, kVectors>(*this, prefetch, first, end);
  });
}

template <typename T, Left kLayout>
void PackedProduct<T, kLayout>::run(Prefetches& prefetches) const {
  for_tile_shapes(rows, columns, [&]<int kRows, int kVectors>(int64_t first, int64_t end) {
    multiply_tiles<T, kLayout, kRows, kVectors>(*this, prefetches, first, end);
  });
}

template <typename T>
void pack_columns(const float* from, int64_t stride, int64_t depth, int64_t columns, Word* to) {
  const int64_t width = round_up(columns, kLanes);
  for (int64_t first = 0; first < columns; first += kLanes) {
    for (int64_t k = 0; k < depth; k += kLanes) {
      const float* corner = from + first * stride + k;
      const auto move_block = [&](int64_t rows, int64_t count) FOVEA_INLINE_LAMBDA {
        Floats block[kLanes];
        FOVEA_UNROLL
        for (int i = 0; i < kLanes; ++i) {
          __builtin_prefetch(corner + i * stride + 4 * kLanes);
          block[i] = i < rows ? load(corner + i * stride, count) : Floats{};
        }
        transpose(block);
        FOVEA_UNROLL
        for (int i = 0; i < kLanes; i += kPerWord<T>) {
          if (i < count)
            store_words<T>(to + (k + i) / kPerWord<T> * width + first, block[i], block[i + kPerWord<T> - 1]);
        }
      };
      first + kLanes <= columns&& k + kLanes <= depth ? move_block(kLanes, kLanes)
                                                      : move_block(columns - first, depth - k);
    }
  }
}

template struct PanelProduct<float, float>;
template struct PackedProduct<float, Left::along_depth>;
template struct PackedProduct<float, Left::across_rows>;
template void pack_columns<float>(const float*, int64_t, int64_t, int64_t, Word*);
#ifdef __AVX512BF16__
template struct PackedProduct<BFloat16, Left::along_depth>;
template struct PackedProduct<BFloat16, Left::across_rows>;
template struct PanelProduct<BFloat16, float>;
template struct PanelProduct<BFloat16, BFloat16>;
template void pack_columns<BFloat16>(const float*, int64_t, int64_t, int64_t, Word*);
#endif

}  // namespace fovea::cpu
