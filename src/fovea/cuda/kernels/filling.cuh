#pragma once

// Kernels that fill their output with no arithmetic on tensors.

#include "attached.cuh"
#include "random_bits.h"

// Each part is a matrix of units of up to 16 bytes, and their rows are joined.
template <typename P>
__forceinline__ void concat(Operands operands) {
  using Index = typename P::Index;
  using Unit = Pack<typename P::Word, P::kWords>;
  const Index index = thread_index<P>();
  if (index >= P::kThreads) return;
  Index row = index;
  const Index column = take(row, P::kWidth);
  constexpr typename P::Widths kWidths;
  const Unit* source = nullptr;
  Index start = 0;
#pragma unroll
  for (int part = 0; part < P::kOutput; ++part) {
    if (column >= start) source = operand<Unit>(operands, part) + row * kWidths.of[part] + (column - start);
    start += kWidths.of[part];
  }
  operand<Unit>(operands, P::kOutput)[index] = *aligned_as<Unit>(source);
}

template <typename P>
__forceinline__ void random_uniform(Operands operands) {
  const auto index = thread_index<P>();
  if (index >= P::kThreads) return;
  const auto key = operand<unsigned long long>(operands, 0)[index / P::kPerKey];
  const auto draw = *operand<unsigned long long>(operands, P::kTable);
  float value[1] = {fovea::random_uniform(fovea::random_bits(key, draw), index % P::kPerKey)};
  deliver<P, float>(operands, index, value);
}
