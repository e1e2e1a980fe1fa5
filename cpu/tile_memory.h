#pragma once

// Moves a fused loop's tiles from and to memory of any type, and reduces them.

#include <limits>

#include "fovea/cpu/simd.h"
#include "fovea/ops/reduce.h"

namespace fovea::cpu {

// `rows` x `columns` values from memory into a register.
template <typename T, typename Stored>
void gather(T* to, const void* memory, int64_t rows, int64_t columns, int64_t row_stride, int64_t column_stride) {
  const auto* from = static_cast<const Stored*>(memory);
  if (row_stride == columns * column_stride) columns *= std::exchange(rows, 1);
  for (int64_t row = 0; row < rows; ++row, from += row_stride, to += columns) {
    if (column_stride == 0) {
      const auto value = splat(static_cast<T>(*from));
      for (int64_t i = 0; i < columns; i += kLanesOf<T>) store(to + i, value);
    } else if (column_stride != 1) {
      for (int64_t i = 0; i < columns; ++i) to[i] = static_cast<T>(from[i * column_stride]);
    } else if constexpr (!std::is_integral_v<Stored> && std::is_same_v<Wide<Stored>, T>) {
      for_vectors<T>(columns, [&](int64_t i, auto count) { store(to + i, load(from + i, count)); });
    } else {
      for (int64_t i = 0; i < columns; ++i) to[i] = static_cast<T>(from[i]);
    }
  }
}

template <typename T, typename Stored>
void scatter(void* memory, const T* from, int64_t count) {
  auto* to = static_cast<Stored*>(memory);
  if constexpr (!std::is_integral_v<Stored> && std::is_same_v<Wide<Stored>, T>) {
    convert(from, to, count);
  } else if constexpr (std::is_integral_v<Stored>) {
    for (int64_t i = 0; i < count; ++i) to[i] = static_cast<Stored>(static_cast<int64_t>(from[i]));
  } else {
    for (int64_t i = 0; i < count; ++i) to[i] = static_cast<Stored>(static_cast<Wide<Stored>>(from[i]));
  }
}

template <typename T>
struct Reducer {
  Reduction kind;

  T identity() const { return kind == Reduction::sum ? 0 : -std::numeric_limits<T>::infinity(); }

  template <typename Body>
  FOVEA_INLINE void with_combine(const Body& body) const {
    using V = Vector<T>;
    kind == Reduction::sum ? body([](V a, V b) { return a + b; }) : body([](V a, V b) { return larger(a, b); });
  }

  void accumulate(T* totals, const T* values, int64_t size) const {
    with_combine([&](auto combine) {
      for_vectors<T>(size, [&](int64_t i, auto count) {
        store(totals + i, combine(load(totals + i, count), load(values + i, count)), count);
      });
    });
  }

  void fold_rows(T* results, const T* values, int64_t rows, int64_t columns) const {
    const Vector<T> neutral = splat(identity());
    const auto tail = first_lanes<Vector<T>>(columns % kLanesOf<T>);
    with_combine([&](auto combine) {
      for (int64_t row = 0; row < rows; ++row, values += columns) {
        Vector<T> total = neutral;
        for_vectors<T>(columns, [&](int64_t i, auto count) {
          total = combine(total, count == kLanesOf<T> ? load(values + i) : tail ? load(values + i, count) : neutral);
        });
        results[row] = fold_lanes(total, combine);
      }
    });
  }
};

}  // namespace fovea::cpu
