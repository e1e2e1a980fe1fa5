#pragma once

// Kernels that fill their output with no arithmetic on tensors.

#include "attached.cuh"
#include "random_bits.h"

// Each part is a matrix of units of up to 16 bytes, and their rows are joined.
template <typename P, typename Index>
__forceinline__ void concat(Operands operands, Index index) {
  using Unit = Pack<typename P::Word, P::kWords>;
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

template <typename P, typename Index>
__forceinline__ void random_uniform(Operands operands, Index index) {
  const auto key = operand<unsigned long long>(operands, 0)[index / P::kPerKey];
  const auto* draws = operand<unsigned long long>(operands, P::kTable);
  const auto drawn = [&](int i) {
    return fovea::random_uniform(fovea::random_bits(key, draws[i]), index % P::kPerKey);
  };
#pragma unroll
  for (int i = 1; i < P::kScratch - P::kOutput; ++i) operand<float>(operands, P::kOutput + i)[index] = drawn(i);
  float value[1] = {drawn(0)};
  deliver<P, float>(operands, index, value);
}

// Each square of pixels becomes one pixel, whose spare channels are zero; see patches.cpp.
template <typename P, typename Index>
__forceinline__ void to_squares(Operands operands, Index image) {
  using T = typename P::T;
  const Index index = image * P::kVector, first = take(image, P::kSquareSize / P::kVector) * P::kVector;
  const Index left = take(image, P::kSquaresAcross) * P::kSide - P::kOffset;
  const Index top = take(image, P::kSquaresDown) * P::kSide - P::kOffset;
  float values[P::kVector];
#pragma unroll
  for (int i = 0; i < P::kVector; ++i) {
    Index down = first + i;
    const Index channel = take(down, P::kChannels), column = left + take(down, P::kSide), row = top + down;
    const bool inside = down < P::kSide && row >= 0 && row < P::kHeight && column >= 0 && column < P::kWidth;
    const Index pixel = (image * P::kHeight + row) * P::kWidth + column;
    values[i] = inside ? float(operand<T>(operands, 0)[pixel * P::kChannels + channel]) : 0;
  }
  deliver<P, T>(operands, index, values);
}

template <typename P, typename Index>
__forceinline__ void from_squares(Operands operands, Index image) {
  const Index index = image, channel = take(image, P::kChannels);
  const Index column = take(image, P::kWidth) + P::kOffset, row = take(image, P::kHeight) + P::kOffset;
  const Index square = (image * P::kSquaresDown + row / P::kSide) * P::kSquaresAcross + column / P::kSide;
  const Index within = (row % P::kSide * P::kSide + column % P::kSide) * P::kChannels + channel;
  float value[1] = {operand<typename P::T>(operands, 0)[square * P::kSquareSize + within]};
  deliver<P, typename P::T>(operands, index, value);
}
