#pragma once

// Gathering and its transpose, along the middle axis of [batch, rows, columns]. Atomic additions would give a scatter
// different bits on each run. So its indices are sorted first, and each element of the result then collects its values.

#include "common.cuh"

// The indices that apply to one column of one batch, or their order.
template <typename P>
struct IndexList {
  using Index = typename P::Index;

  __forceinline__ IndexList(const int* all, Index batch, Index column)
      : first(all + (P::kIndexBatch == 1 ? 0 : batch) * P::kCount * P::kIndexColumns +
              (P::kIndexColumns == 1 ? 0 : column)) {}

  __forceinline__ Index operator[](Index k) const { return first[k * P::kIndexColumns]; }

  const int* first;
};

// The first position from `low` up to `high` for which `is_before` is false. It is true for all before that one.
template <typename Index, typename IsBefore>
__forceinline__ Index partition_point(Index low, Index high, const IsBefore& is_before) {
  while (low < high) {
    const Index middle = low + (high - low) / 2;
    if (is_before(middle)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// The table holds the address of a word in the host's memory, and the number that stands for this check there.
template <typename P, typename Index>
__forceinline__ void check_indices(Operands operands, Index i) {
  using Word = unsigned long long;
  const int index = operand<int>(operands, 0)[i];
  const bool is_valid = index >= 0 && index <= P::kLast;
  const Word* table = operand<Word>(operands, P::kTable);
  if (!is_valid) *reinterpret_cast<volatile Word*>(table[0]) = table[1] << 32 | static_cast<unsigned>(index);
  operand<int>(operands, P::kOutput)[i] = is_valid ? index : 0;
}

// A thread moves P::kVector neighbouring columns.
template <typename P, typename Index>
__forceinline__ void gather_rows(Operands operands, Index batch) {
  using T = typename P::T;
  using Unit = Pack<T, P::kVector>;
  const Index unit = batch, column = take(batch, P::kColumns / P::kVector) * P::kVector, k = take(batch, P::kCount);
  const Index row = IndexList<P>(operand<int>(operands, 1), batch, column)[k];
  operand<Unit>(operands, P::kOutput)[unit] =
      *aligned_as<Unit>(operand<T>(operands, 0) + (batch * P::kRows + row) * P::kColumns + column);
}

// One round of a stable merge sort. Operand 1 lists the positions of the indices, sorted within runs whose length is
// in the table. Each thread finds where its entry goes when its run is merged with the neighbouring one.
template <typename P, typename Index>
__forceinline__ void merge_runs(Operands operands, Index batch) {
  const Index entry = batch, column = take(batch, P::kIndexColumns), k = take(batch, P::kCount);
  const Index run = *operand<int>(operands, P::kTable);
  const IndexList<P> indices(operand<int>(operands, 0), batch, column), order(operand<int>(operands, 1), batch, column);
  const auto position = [&](Index i) { return run == 1 ? i : order[i]; };
  const Index own = indices[position(k)], other_start = smaller<Index>((k / run ^ 1) * run, P::kCount);
  const bool is_second_run = other_start < k;
  const Index passed = partition_point(other_start, smaller<Index>(other_start + run, P::kCount), [&](Index i) {
    return is_second_run ? indices[position(i)] <= own : indices[position(i)] < own;
  });
  const Index move = passed - other_start - (is_second_run ? run : 0);
  operand<int>(operands, P::kOutput)[entry + move * P::kIndexColumns] = position(k);
}

// Operands: the values, the indices and their sorted order.
template <typename P, typename Index>
__forceinline__ void collect_rows(Operands operands, Index batch) {
  using T = typename P::T;
  const Index unit = batch, column = take(batch, P::kColumns / P::kVector) * P::kVector, row = take(batch, P::kRows);
  const IndexList<P> indices(operand<int>(operands, 1), batch, column), order(operand<int>(operands, 2), batch, column);
  const Index first = partition_point<Index>(0, P::kCount, [&](Index i) { return indices[order[i]] < row; });
  T sums[P::kVector] = {};
  for (Index i = first; i < P::kCount && indices[order[i]] == row; ++i) {
    T values[P::kVector];
    load(values, operand<T>(operands, 0) + (batch * P::kCount + order[i]) * P::kColumns + column);
#pragma unroll
    for (int lane = 0; lane < P::kVector; ++lane) sums[lane] += values[lane];
  }
  store(operand<T>(operands, P::kOutput) + unit * P::kVector, sums);
}
