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
template <typename T, typename Out, int kRows, int kVectors>
void multiply_tiles(const PanelProduct<T, Out>& p, int64_t first_row, int64_t end_row) {
  const int64_t last_count = p.columns - (kVectors - 1) * kLanes;
  const auto count = [&](int v) { return v == kVectors - 1 ? last_count : kLanes; };
  const int64_t depth = p.segments * p.segment_depth, step = p.left_step * sizeof(Word);
  const int64_t upcoming_step =
      std::min<int64_t>(64, ceil_div(p.upcoming_bytes, std::max<int64_t>(1, ceil_div(p.rows, kTileRows) * depth)));
  const char* upcoming =
      static_cast<const char*>(p.upcoming ? p.upcoming : p.panel) + first_row / kTileRows * depth * upcoming_step;

  for (int64_t row = first_row; row < end_row; row += kTileRows) {
    const int64_t rows = std::min<int64_t>(kRows, end_row - row);
    int64_t starts[kRows];
    Floats sums[kRows][kVectors];
    FOVEA_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const int64_t index = row + std::min<int64_t>(r, rows - 1);
      starts[r] = (p.row_starts ? p.row_starts[index] : index * p.output_stride) + p.first_column;
      FOVEA_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        sums[r][v] = p.resume ? load(p.resume + index * p.resume_stride + v * kLanes, count(v))
                              : p.epilogue.start(p.first_column + v * kLanes, count(v));
        if (v * kLanes * sizeof(Out) % 64 != 0) continue;
        __builtin_prefetch(p.output + starts[r] + v * kLanes, 1);
        if (p.epilogue.residual) __builtin_prefetch(p.epilogue.residual + starts[r] + v * kLanes);
      }
    }

    const auto* right = reinterpret_cast<const float*>(p.panel);
    const T* const* pointers = p.left + row / kTileRows * p.tile_step;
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
        FOVEA_UNROLL
        for (int r = 0; r < kRows; ++r) {
          float word;
          std::memcpy(&word, left[r] + offset, sizeof word);
          FOVEA_UNROLL
          for (int v = 0; v < kVectors; ++v) sums[r][v] = multiply_add<T>(sums[r][v], splat(word), columns[v]);
        }
        offset += step;
      }
    }

    // A missing row repeats the last one's place, so going backwards lets the real row be written last.
    const EpilogueOperands<Out> epilogue = p.epilogue;
    Out* const output = p.output;
    const int64_t first_column = p.first_column;
    const auto store_all = [&](const auto& finish) __attribute__((always_inline)) {
      FOVEA_UNROLL
      for (int r = kRows - 1; r >= 0; --r) {
        FOVEA_UNROLL
        for (int v = 0; v < kVectors; ++v) store(output + starts[r] + v * kLanes, finish(sums[r][v], r, v), count(v));
      }
    };
    if (epilogue.residual) {
      FOVEA_UNROLL
      for (int r = 0; r < kRows; ++r) {
        FOVEA_UNROLL
        for (int v = 0; v < kVectors; ++v) sums[r][v] += load(epilogue.residual + starts[r] + v * kLanes, count(v));
      }
    }
    if (epilogue.activation == Activation::none) {
      store_all([](Floats sum, int, int) { return sum; });
    } else {
      store_all([&](Floats sum, int, int v) { return epilogue.activate(sum, first_column + v * kLanes, count(v)); });
    }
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
                               .resume = add ? result + first : nullptr,
                               .resume_stride = result_stride,
                               .output = result,
                               .output_stride = result_stride,
                               .first_column = first}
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
