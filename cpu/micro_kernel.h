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

  Upcoming upcoming;

  void run() const;
};

// How a kernel has laid out a left operand, so that one pointer reads it in order. Depth comes in runs of kLanes
// values.
enum class Left {
  along_depth,  // [tile][run][kTileRows][a run's values]
  across_rows,  // [strip][word of depth][kStripRows]
};
constexpr int kStripRows = 3 * kLanes;  // whole tiles, and whole vectors

// The product of two packed operands, which spends less on each tile. Its rows of sums lie kPanelColumns apart.
template <typename T, Left kLayout>
struct PackedProduct {
  int64_t rows, columns, depth;
  const void *left, *panel;
  float* sums;
  bool adds = false;
  Upcoming upcoming[2];

  // Where the left operand has word `word` of a row, if it is `words` deep.
  static constexpr int64_t place(uint64_t row, uint64_t word, int64_t words) {
    constexpr int kRun = kLanes / kPerWord<T>;
    if (kLayout == Left::across_rows) return (row / kStripRows * words + word) * kStripRows + row % kStripRows;
    return (row / kTileRows * words + word / kRun * kRun) * kTileRows + row % kTileRows * kRun + word % kRun;
  }

  void run() const;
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

// How many of a forward convolution's groups fill a panel together.
inline int64_t groups_per_panel(const ImageConvolution& convolution) {
  const ConvGeometry& g = convolution.geometry;
  const int64_t columns = g.out_channels / g.groups, width = g.in_channels / g.groups, groups = kPanelColumns / columns;
  const bool fits = columns % kLanes == 0 && groups * columns == kPanelColumns && g.groups % groups == 0;
  return fits && !convolution.transposed() && width % 8 == 0 && width <= kPanelColumns ? groups : 1;
}

constexpr int64_t kNearWords = 80'000;  // Packed weights up to this size stay in the second-level cache.

// Packed weights are used in the order in which they lie. Memory needs some microseconds' notice.
inline Upcoming weights_to_prefetch(const Word* block, int64_t words) {
  return {block + std::max<int64_t>(words, 8192), words * int64_t{sizeof(Word)}};
}

// Up to a vector of columns of one word of depth. `second` is the next row, which only bfloat16 takes.
template <typename T, typename From>
FOVEA_INLINE Words pack_words(const From* first, const From* second, int64_t count) {
  if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<Words>(load(first, count));
  } else if constexpr (std::is_same_v<From, BFloat16>) {
    return widen_bits(load_lanes<HalfWords, 2>(first, count)) | widen_bits(load_lanes<HalfWords, 2>(second, count))
                                                                    << 16;
  } else {
    return pair_up(load(first, count), load(second, count));
  }
}

// Packs `columns` columns of `rows` rows, asking `row(k)` for each in turn. Words of depth lie `width` apart, and
// vectors of columns `vector_step`. From the start of a vector, the last one is filled up with zeros.
template <typename T, typename Row>
FOVEA_INLINE void pack_rows(const Row& row, int64_t rows, int64_t columns, Word* to, int64_t width,
                            int64_t vector_step = kLanes) {
  const bool fills_up = reinterpret_cast<uintptr_t>(to) % kVectorBytes == 0;
  for (int64_t k = 0; k < rows; k += kPerWord<T>, to += width) {
    const bool is_odd_end = kPerWord<T> == 2 && k + 1 == rows;
    const auto* first = row(k);
    const auto* second = kPerWord<T> == 1 || is_odd_end ? first : row(k + 1);
    const Word keep = is_odd_end ? 0xffffU : ~0U;
    Word* vector = to;
    for_vectors(columns, [&](int64_t c, auto count) {
      store_lanes<4>(vector, pack_words<T>(first + c, second + c, count) & keep, fills_up ? kLanes : count);
      vector += vector_step;
    });
  }
}

// Packs one panel whose column n is the `depth` values from `from + n * stride`.
template <typename T, typename From>
void pack_columns(const From* from, int64_t stride, int64_t depth, int64_t columns, Word* to);

// Plain float32 matrices, on the calling thread.
template <typename T>
struct MatrixView {
  T* data;
  int64_t row_stride, column_stride = 1;  // one of them is 1

  MatrixView transposed() const { return {data, column_stride, row_stride}; }
};

template <typename From>
void pack_matrix(MatrixView<const From> matrix, int64_t depth, int64_t columns, Word* to);

// result (+)= left * packed.
void multiply_packed(MatrixView<const float> left, const Word* packed, int64_t rows, int64_t depth, int64_t columns,
                     float* result, int64_t result_stride, bool add = false);

}  // namespace fovea::cpu
