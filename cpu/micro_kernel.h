#pragma once

// The product kernel behind matmul, attention and all dense convolutions. It keeps a tile of up to 6 rows by one panel
// of columns in registers. The right operand is packed into panels. PanelProduct reads the left one where it lies,
// through row pointers, so a convolution needs no patch matrix; PackedProduct takes one that its caller has laid out.
// Depth counts 32-bit words: a float32, or two bfloat16.

#include "fovea/cpu/parallel.h"
#include "fovea/cpu/vector_math.h"

namespace fovea::cpu {

constexpr int kTileRows = 6;
constexpr int kPanelVectors = kVectorBytes == 64 ? 4 : 2;
constexpr int kPanelColumns = kPanelVectors * kLanes;

using Word = uint32_t;
template <typename T>
constexpr int kPerWord = sizeof(Word) / sizeof(T);

// A run of tiles down one panel, with operands of type T and results of type Out.
template <typename T, typename Out>
struct PanelProduct {
  int64_t rows = 0, columns = 0;

  // The depth is made of segments, such as a convolution's taps. Word k of segment s of row r of tile t is at
  // left[t * tile_step + s * kTileRows + r] + left_offset + k * left_step, counted in words. A last tile's missing
  // rows need valid pointers too.
  const T* const* left = nullptr;
  int64_t tile_step = kTileRows, segments = 1, segment_depth = 0, left_offset = 0, left_step = 1;
  const Word* panel = nullptr;
  // A whole panel may hold 2 or kPanelVectors narrow groups, whose left operands follow each other in each segment.
  int64_t groups = 1;

  const float* earlier_sums = nullptr;  // to add, in rows that lie kPanelColumns apart

  // Row r goes to output + row_starts[r] + first_column. A missing row may repeat the last one's start.
  Out* output = nullptr;
  const int64_t* row_starts = nullptr;
  int64_t first_column = 0;
  EpilogueOperands<Out> epilogue;

  // Calls `prefetch` once for each word of each tile.
  void run(Prefetcher& prefetch) const;
};

// How a kernel has laid out a left operand, so that one pointer reads it in order. Depth comes in runs of kLanes
// values.
enum class Left {
  along_depth,  // [tile][run][kTileRows][a run's values]
  across_rows,  // [strip][word of depth][kStripRows]
};
constexpr int kStripRows = 3 * kLanes;  // whole tiles, and whole vectors

using Prefetches = std::array<Prefetcher, 2>;

// The product of two packed operands, which spends less on each tile. It writes whole vectors of sums.
template <typename T, Left kLayout>
struct PackedProduct {
  int64_t rows, columns, depth;
  const void *left, *panel;
  float* sums;
  bool adds = false;
  int64_t row_stride = kPanelColumns;  // of the sums; only `across_rows` takes another

  // Where the left operand has word `word` of a row, if it is `words` deep.
  static constexpr int64_t place(uint64_t row, uint64_t word, int64_t words) {
    constexpr int kRun = kLanes / kPerWord<T>;
    if (kLayout == Left::across_rows) return (row / kStripRows * words + word) * kStripRows + row % kStripRows;
    return (row / kTileRows * words + word / kRun * kRun) * kTileRows + row % kTileRows * kRun + word % kRun;
  }

  // For each four words of each tile, it calls the first of `prefetches` three times and the second once.
  void run(Prefetches& prefetches) const;
  void run(Prefetches&& prefetches = {}) const { run(prefetches); }
};

// Calls `function` with a value of the type that stores `dtype`, for which this processor has products.
template <typename Function>
auto visit_product_type([[maybe_unused]] DType dtype, const Function& function) {
  if constexpr (kHasBFloat16Products) {
    return visit_narrow(dtype, function);
  } else {
    return function(float{});
  }
}

// A matrix of `depth` words by `columns` is packed panel after panel, each [depth][its columns in whole vectors].
constexpr int64_t packed_size(int64_t depth, int64_t columns) { return depth * round_up(columns, kLanes); }
constexpr int64_t panel_columns(int64_t columns, int64_t first) {
  return std::min<int64_t>(kPanelColumns, columns - first);
}

struct Panel {
  int64_t group, first, columns;  // within the group
  int64_t start;                  // in words
};

// The panels of one packed matrix for each group.
struct Panels {
  int64_t groups, columns, depth;

  int64_t per_group() const { return ceil_div(columns, kPanelColumns); }
  int64_t count() const { return groups * per_group(); }
  int64_t words() const { return groups * packed_size(depth, columns); }
  Panel at(int64_t index) const {
    const int64_t group = index / per_group(), first = index % per_group() * kPanelColumns;
    return {group, first, panel_columns(columns, first), group * packed_size(depth, columns) + first * depth};
  }
};

// Measured in multiply-adds: transforming one value for one position of a scheme, and fetching one weight from memory.
constexpr int64_t kTransformCost = 6, kFetchCost = kVectorBytes == 64 ? 32 : 8;
constexpr int64_t kNearWords = 80'000;  // Packed weights up to this size stay in the second-level cache.

// Packed weights are used in the order in which they lie. Memory needs some microseconds' notice.
inline Prefetcher weights_to_prefetch(const Word* start, int64_t words, int64_t per_product, int64_t calls) {
  return {start + std::max<int64_t>(per_product, 8192), words * int64_t{sizeof(Word)}, calls};
}

// One word of depth for a vector of columns. `second` is the next step of depth, which only bfloat16 takes.
template <typename T>
FOVEA_INLINE void store_words(Word* to, Floats first, Floats second) {
  store_lanes<4>(to, kPerWord<T> == 2 ? pair_up(first, second) : std::bit_cast<Words>(first), kLanes);
}

// Packs one panel of `rows` rows, asking `row(k)` for each in turn.
template <typename T, typename Row>
FOVEA_INLINE void pack_rows(const Row& row, int64_t rows, int64_t columns, Word* to) {
  for (int64_t k = 0; k < rows; k += kPerWord<T>) {
    const float *first = row(k), *second = kPerWord<T> == 2 && k + 1 < rows ? row(k + 1) : nullptr;
    for_vectors(columns, [&](int64_t c, auto count) {
      store_words<T>(std::exchange(to, to + kLanes), load(first + c, count),
                     second ? load(second + c, count) : Floats{});
    });
  }
}

// Packs one panel whose column n is the `depth` values from `from + n * stride`.
template <typename T>
void pack_columns(const float* from, int64_t stride, int64_t depth, int64_t columns, Word* to);

}  // namespace fovea::cpu
