#include "fovea/cpu/micro_kernel.h"

namespace fovea::cpu {
namespace {

template <typename T>
FOVEA_INLINE Floats multiply_add(Floats sum, Floats left, Floats right) {
#ifdef __AVX512BF16__
  if constexpr (std::is_same_v<T, BFloat16>) return _mm512_dpbf16_ps(sum, (__m512bh)left, (__m512bh)right);
#endif
  return sum + left * right;
}

// Rows from `first_row` to `end_row`, `kRows` at a time. Only the last vector of columns can be partial.
template <typename T, typename Out, int kRows, int kVectors, int kGroups = 1>
[[gnu::flatten]] void multiply_tiles(const PanelProduct<T, Out>& p, int64_t first_row, int64_t end_row) {
  const int64_t last_count = kGroups > 1 ? kLanes : p.columns - (kVectors - 1) * kLanes;
  const auto count = [&](int v) { return v == kVectors - 1 ? last_count : kLanes; };
  const int64_t depth = p.segments * p.segment_depth, step = p.left_step * sizeof(Word);
  const int64_t group_step = p.segment_depth * sizeof(Word);
  const auto upcoming_step =
      p.upcoming ? std::min<int64_t>(64, ceil_div(kVectors * kVectorBytes, ceil_div(p.rows, kTileRows))) : 0;
  const char* upcoming =
      static_cast<const char*>(p.upcoming ? p.upcoming : p.panel) + first_row / kTileRows * depth * upcoming_step;
  const T* const* tile = p.left + first_row / kTileRows * p.tile_step;

  for (int64_t row = first_row; row < end_row; row += kTileRows, tile += p.tile_step) {
    int64_t indices[kRows], starts[kRows];
    Floats sums[kRows][kVectors];
    const auto for_all = [](const auto& body) __attribute__((always_inline)) {
      FOVEA_UNROLL
      for (int i = 0; i < kRows * kVectors; ++i) body(i / kVectors, i % kVectors);
    };
    const auto prefetch = [&](const Out* array) __attribute__((always_inline)) {
      for_all([&](int r, int v) {
        if (v * kLanes * sizeof(Out) % 64 == 0) __builtin_prefetch(array + starts[r] + v * kLanes);
      });
    };
    FOVEA_UNROLL
    for (int r = 0; r < kRows; ++r) indices[r] = std::min(row + r, end_row - 1);
    if (p.row_starts) {
      FOVEA_UNROLL
      for (int r = 0; r < kRows; ++r) starts[r] = p.row_starts[indices[r]] + p.first_column;
      prefetch(p.output);
    } else {
      FOVEA_UNROLL
      for (int r = 0; r < kRows; ++r) starts[r] = indices[r] * p.output_stride + p.first_column;
    }
    if (p.epilogue.residual) prefetch(p.epilogue.residual);
    if (p.resume) {
      for_all([&](int r, int v) { sums[r][v] = load(p.resume + indices[r] * kPanelColumns + v * kLanes); });
    } else {
      for_all([&](int r, int v) {
        sums[r][v] = r == 0 ? p.epilogue.start(p.first_column + v * kLanes, count(v)) : sums[0][v];
      });
    }

    const auto* right = reinterpret_cast<const float*>(p.panel);
    const T* const* pointers = tile;
    for (int64_t segment = 0; segment < p.segments; ++segment, pointers += kTileRows) {
      const char* left[kRows];
      FOVEA_UNROLL
      for (int r = 0; r < kRows; ++r) left[r] = reinterpret_cast<const char*>(pointers[r]);
      int64_t offset = p.left_offset * sizeof(Word);
      for (const float* end = right + p.segment_depth * kVectors * kLanes; right != end; right += kVectors * kLanes) {
        __builtin_prefetch(upcoming, 0, 2);
        upcoming += upcoming_step;
        Floats columns[kVectors];
        FOVEA_UNROLL
        for (int v = 0; v < kVectors; ++v) columns[v] = load(right + v * kLanes);
        for_all([&](int r, int v) {
          float word;
          std::memcpy(&word, left[r] + offset + v * kGroups / kVectors * group_step, sizeof word);
          sums[r][v] = multiply_add<T>(sums[r][v], splat(word), columns[v]);
        });
        offset += step;
        asm("" : "+r"(offset));  // Or the compiler would advance a pointer for each row, which crowds out the products.
      }
    }

    // A missing row repeats the last one's place, so going backwards lets the real row be written last.
    const EpilogueOperands<Out> epilogue = p.epilogue;
    Out* const output = p.output;
    if (epilogue.residual) {
      for_all([&](int r, int v) { sums[r][v] += load(epilogue.residual + starts[r] + v * kLanes, count(v)); });
    }
    if (epilogue.activation == Activation::relu) {
      for_all([&](int r, int v) { sums[r][v] = relu(sums[r][v]); });
    } else if (epilogue.activation == Activation::prelu) {
      for_all([&](int r, int v) {
        sums[r][v] = prelu(sums[r][v], load(epilogue.slope + p.first_column + v * kLanes, count(v)));
      });
    }
    for_all(
        [&](int r, int v) { store(output + starts[kRows - 1 - r] + v * kLanes, sums[kRows - 1 - r][v], count(v)); });
  }
}

template <typename T, typename Out, int kRows>
void multiply_rows(const PanelProduct<T, Out>& p, int64_t first_row, int64_t end_row) {
  static constexpr auto kByVectors = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    return std::array{multiply_tiles<T, Out, kRows, kIndex + 1>...};
  }
  (std::make_integer_sequence<int, kPanelVectors>{});
  if (first_row < end_row) kByVectors[(p.columns - 1) / kLanes](p, first_row, end_row);
}

// Interleaving the two halves of the rows, once for each bit of the lane count, transposes them.
FOVEA_INLINE void transpose(Words (&rows)[kLanes]) {
  const auto interleave = []<int kHalf, int... kLane>(Words a, Words b, std::integer_sequence<int, kLane...>) {
    return __builtin_shufflevector(a, b, (kHalf * kLanes / 2 + kLane / 2 + kLane % 2 * kLanes)...);
  };
  constexpr auto kAll = std::make_integer_sequence<int, kLanes>{};
  FOVEA_UNROLL
  for (int round = 0; round < std::countr_zero(unsigned{kLanes}); ++round) {
    Words mixed[kLanes];
    FOVEA_UNROLL
    for (int i = 0; i < kLanes / 2; ++i) {
      mixed[2 * i] = interleave.operator()<0>(rows[i], rows[i + kLanes / 2], kAll);
      mixed[2 * i + 1] = interleave.operator()<1>(rows[i], rows[i + kLanes / 2], kAll);
    }
    FOVEA_UNROLL
    for (int i = 0; i < kLanes; ++i) rows[i] = mixed[i];
  }
}

// A vector of words from up to `count` consecutive values.
template <typename T, typename From>
FOVEA_INLINE Words load_words(const From* from, int64_t count) {
  if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<Words>(load(from, count));
  } else {
    const HalfWords low = to_bfloat16(load(from, count));
    const HalfWords high = count > kLanes ? to_bfloat16(load(from + kLanes, count - kLanes)) : HalfWords{};
    return [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
      return std::bit_cast<Words>(__builtin_shufflevector(low, high, kLane...));
    }
    (std::make_integer_sequence<int, 2 * kLanes>{});
  }
}

}  // namespace

template <typename T, typename Out>
void PanelProduct<T, Out>::run() const {
  if (groups == 2) return multiply_tiles<T, Out, kTileRows, kPanelVectors, 2>(*this, 0, rows);
  if (groups > 2) return multiply_tiles<T, Out, kTileRows, kPanelVectors, kPanelVectors>(*this, 0, rows);
  const int64_t left_over = rows % kTileRows, whole = left_over > 4 ? rows : rows - left_over;
  multiply_rows<T, Out, kTileRows>(*this, 0, whole);
  (left_over > 2 ? multiply_rows<T, Out, 4> : multiply_rows<T, Out, 2>)(*this, whole, rows);
}

template <typename T, typename From>
void pack_columns(const From* from, int64_t stride, int64_t depth, int64_t columns, Word* to) {
  const int64_t width = round_up(columns, kLanes), words = ceil_div(depth, kPerWord<T>);
  for (int64_t first = 0; first < columns; first += kLanes) {
    for (int64_t word = 0; word < words; word += kLanes) {
      const From* corner = from + first * stride + word * kPerWord<T>;
      Words block[kLanes];
      FOVEA_UNROLL
      for (int i = 0; i < kLanes; ++i) {
        __builtin_prefetch(corner + i * stride + 4 * kLanes * kPerWord<T>);
        block[i] = first + i < columns ? load_words<T>(corner + i * stride, depth - word * kPerWord<T>) : Words{};
      }
      transpose(block);
      FOVEA_UNROLL
      for (int i = 0; i < kLanes; ++i) {
        if (word + i < words) store_lanes<4>(to + (word + i) * width + first, block[i], kLanes);
      }
    }
  }
}

template <typename From>
void pack_matrix(MatrixView<const From> matrix, int64_t depth, int64_t columns, Word* to) {
  for (int64_t first = 0; first < columns; first += kPanelColumns) {
    const int64_t count = panel_columns(columns, first);
    const From* corner = matrix.data + first * matrix.column_stride;
    if (matrix.column_stride == 1) {
      const auto row = [&](int64_t k) { return corner + k * matrix.row_stride; };
      pack_rows<float>(row, depth, count, to + first * depth, round_up(count, kLanes));
    } else {
      pack_columns<float>(corner, matrix.column_stride, depth, count, to + first * depth);
    }
  }
}

void multiply_packed(MatrixView<const float> left, const Word* packed, int64_t rows, int64_t depth, int64_t columns,
                     float* result, int64_t result_stride, bool add) {
  Scratch scratch;
  auto* pointers = scratch.take<const float*>(round_up(rows, kTileRows));
  for (int64_t row = 0; row < round_up(rows, kTileRows); ++row) {
    pointers[row] = left.data + std::min(row, rows - 1) * left.row_stride;
  }
  for (int64_t first = 0; first < columns; first += kPanelColumns) {
    PanelProduct<float, float>{.rows = rows,
                               .columns = panel_columns(columns, first),
                               .left = pointers,
                               .segment_depth = depth,
                               .left_step = left.column_stride,
                               .panel = packed + first * depth,
                               .output = result,
                               .output_stride = result_stride,
                               .first_column = first,
                               .epilogue = {.residual = add ? result : nullptr}}
        .run();
  }
}

template struct PanelProduct<float, float>;
template void pack_columns<float>(const float*, int64_t, int64_t, int64_t, Word*);
template void pack_matrix(MatrixView<const float>, int64_t, int64_t, Word*);
template void pack_matrix(MatrixView<const BFloat16>, int64_t, int64_t, Word*);
#ifdef __AVX512BF16__
template struct PanelProduct<BFloat16, float>;
template struct PanelProduct<BFloat16, BFloat16>;
template void pack_columns<BFloat16>(const float*, int64_t, int64_t, int64_t, Word*);
#endif

}  // namespace fovea::cpu
