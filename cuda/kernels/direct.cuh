#pragma once

// Products and convolutions straight from their formulas. They stand in for cuBLASLt and cuDNN as references, and are
// the usual kernels for convolutions with so few channels that the libraries would mostly multiply padding.

#include "epilogue.cuh"
#include "reduce.cuh"

template <typename P, typename Index>
__forceinline__ void direct_matmul(Operands operands, Index index) {
  using T = typename P::T;
  Index batch = index;
  const Index column = take(batch, P::kColumns), row = take(batch, P::kRows);
  const T* a = operand<T>(operands, 0) + batch * P::kRows * P::kDepth + row * (P::kTransposeA ? 1 : P::kDepth);
  const T* b = operand<T>(operands, 1) + batch * P::kColumns * P::kDepth + column * (P::kTransposeB ? P::kDepth : 1);
  float sum = 0;
  for (Index k = 0; k < P::kDepth; ++k) {
    sum = fmaf(a[k * (P::kTransposeA ? P::kRows : 1)], b[k * (P::kTransposeB ? 1 : P::kColumns)], sum);
  }
  operand<T>(operands, P::kOutput)[index] = T(sum);
}

// Which pixels a tap of the filter connects. Pixels are numbered through the whole batch.
template <typename P>
struct Filter {
  using Index = typename P::Index;
  static constexpr Index kInputs = P::kInChannels / P::kGroups, kOutputs = P::kOutChannels / P::kGroups;
  static constexpr Index kSize = P::kKernelHeight * P::kKernelWidth * kInputs;
  struct Pixel {
    Index number;
    bool exists;
  };

  static __forceinline__ Pixel input_of(Index output, Index down, Index across) {
    const Index x = take(output, P::kOutWidth) * P::kStrideX - P::kPaddingX + across * P::kDilationX;
    const Index y = take(output, P::kOutHeight) * P::kStrideY - P::kPaddingY + down * P::kDilationY;
    return {(output * P::kInHeight + y) * P::kInWidth + x, x >= 0 && x < P::kInWidth && y >= 0 && y < P::kInHeight};
  }

  static __forceinline__ Pixel output_of(Index input, Index down, Index across) {
    Index x = take(input, P::kInWidth) + P::kPaddingX - across * P::kDilationX;
    Index y = take(input, P::kInHeight) + P::kPaddingY - down * P::kDilationY;
    const bool is_hit = x >= 0 && y >= 0 && take(x, P::kStrideX) == 0 && take(y, P::kStrideY) == 0;
    return {(input * P::kOutHeight + y) * P::kOutWidth + x, is_hit && x < P::kOutWidth && y < P::kOutHeight};
  }
};

// The forward pass or, with P::kTransposed, the input's gradient.
template <typename P, typename Index>
__forceinline__ void direct_convolution(Operands operands, Index index) {
  using T = typename P::T;
  using F = Filter<P>;
  constexpr Index kRead = P::kTransposed ? F::kOutputs : F::kInputs, kWritten = F::kInputs + F::kOutputs - kRead;
  Index pixel = index;
  const Index channel = take(pixel, kWritten * P::kGroups), first_read = channel / kWritten * kRead;
  const Index first_weight = P::kTransposed ? first_read * F::kSize + channel % kWritten : channel * F::kSize;
  float sum[1] = {};
  for (Index down = 0; down < P::kKernelHeight; ++down) {
    for (Index across = 0; across < P::kKernelWidth; ++across) {
      const auto source = P::kTransposed ? F::output_of(pixel, down, across) : F::input_of(pixel, down, across);
      if (!source.exists) continue;
      const T* values = operand<T>(operands, 0) + source.number * kRead * P::kGroups + first_read;
      const T* tap = operand<T>(operands, 1) + first_weight + (down * P::kKernelWidth + across) * F::kInputs;
      for (Index i = 0; i < kRead; ++i) sum[0] = fmaf(values[i], tap[P::kTransposed ? i * F::kSize : i], sum[0]);
    }
  }
  finish_and_store<P>(operands, sum, index, channel);
}

template <typename P>
__forceinline__ void direct_weight_grad(Operands operands) {
  using Index = typename P::Index;
  using T = typename P::T;
  using Weight = typename P::Result;
  using F = Filter<P>;
  const auto add = [&](Index output, Index pixel, float* sum) {
    const Index input = take(output, F::kInputs), across = take(output, P::kKernelWidth);
    const auto source = F::input_of(pixel, take(output, P::kKernelHeight), across);
    if (!source.exists) return;
    const T value = operand<T>(operands, 0)[source.number * P::kInChannels + output / F::kOutputs * F::kInputs + input];
    *sum = fmaf(value, operand<T>(operands, 1)[pixel * P::kOutChannels + output], *sum);
  };
  sum_up<P, 1>(operands, add,
               [&](Index weight, const float* sum) { operand<Weight>(operands, P::kOutput)[weight] = Weight(*sum); });
}
