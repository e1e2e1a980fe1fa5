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

template <typename P>
struct Groups {
  static constexpr auto kInputs = P::kInChannels / P::kGroups, kOutputs = P::kOutChannels / P::kGroups;
  static constexpr auto kFilterSize = P::kKernelHeight * P::kKernelWidth * kInputs;
};

template <typename P, typename Index>
__forceinline__ void direct_convolution(Operands operands, Index index) {
  using T = typename P::T;
  using Group = Groups<P>;
  Index image = index;
  const Index channel = take(image, P::kOutChannels), x = take(image, P::kOutWidth), y = take(image, P::kOutHeight);
  float sum[1] = {};
  for (Index ky = 0; ky < P::kKernelHeight; ++ky) {
    for (Index kx = 0; kx < P::kKernelWidth; ++kx) {
      const Index row = y * P::kStrideY - P::kPaddingY + ky * P::kDilationY;
      const Index column = x * P::kStrideX - P::kPaddingX + kx * P::kDilationX;
      if (row < 0 || row >= P::kInHeight || column < 0 || column >= P::kInWidth) continue;
      const T* pixel = operand<T>(operands, 0) +
                       ((image * P::kInHeight + row) * P::kInWidth + column) * P::kInChannels +
                       channel / Group::kOutputs * Group::kInputs;
      const T* tap =
          operand<T>(operands, 1) + channel * Group::kFilterSize + (ky * P::kKernelWidth + kx) * Group::kInputs;
      for (Index i = 0; i < Group::kInputs; ++i) sum[0] = fmaf(pixel[i], tap[i], sum[0]);
    }
  }
  finish_and_store<P>(operands, sum, index, channel);
}

template <typename P, typename Index>
__forceinline__ void direct_input_grad(Operands operands, Index index) {
  using T = typename P::T;
  using Group = Groups<P>;
  Index image = index;
  const Index channel = take(image, P::kInChannels), x = take(image, P::kInWidth), y = take(image, P::kInHeight);
  const Index first_output = channel / Group::kInputs * Group::kOutputs;
  float sum[1] = {};
  for (Index ky = 0; ky < P::kKernelHeight; ++ky) {
    for (Index kx = 0; kx < P::kKernelWidth; ++kx) {
      const Index down = y + P::kPaddingY - ky * P::kDilationY, across = x + P::kPaddingX - kx * P::kDilationX;
      if (down < 0 || across < 0 || down % P::kStrideY != 0 || across % P::kStrideX != 0) continue;
      const Index row = down / P::kStrideY, column = across / P::kStrideX;
      if (row >= P::kOutHeight || column >= P::kOutWidth) continue;
      const T* pixel = operand<T>(operands, 0) +
                       ((image * P::kOutHeight + row) * P::kOutWidth + column) * P::kOutChannels + first_output;
      const T* tap = operand<T>(operands, 1) + first_output * Group::kFilterSize +
                     (ky * P::kKernelWidth + kx) * Group::kInputs + channel % Group::kInputs;
      for (Index i = 0; i < Group::kOutputs; ++i) sum[0] = fmaf(pixel[i], tap[i * Group::kFilterSize], sum[0]);
    }
  }
  finish_and_store<P>(operands, sum, index, channel);
}

template <typename P>
__forceinline__ void direct_weight_grad(Operands operands) {
  using Index = typename P::Index;
  using T = typename P::T;
  using Weight = typename P::Result;
  using Group = Groups<P>;
  const auto add = [&](Index weight, Index pixel, float* sum) {
    Index output = weight, image = pixel;
    const Index input = take(output, Group::kInputs), kx = take(output, P::kKernelWidth);
    const Index ky = take(output, P::kKernelHeight);
    const Index column = take(image, P::kOutWidth) * P::kStrideX - P::kPaddingX + kx * P::kDilationX;
    const Index row = take(image, P::kOutHeight) * P::kStrideY - P::kPaddingY + ky * P::kDilationY;
    if (row < 0 || row >= P::kInHeight || column < 0 || column >= P::kInWidth) return;
    const Index source = ((image * P::kInHeight + row) * P::kInWidth + column) * P::kInChannels +
                         output / Group::kOutputs * Group::kInputs + input;
    *sum = fmaf(operand<T>(operands, 0)[source], operand<T>(operands, 1)[pixel * P::kOutChannels + output], *sum);
  };
  sum_up<P, 1>(operands, add,
               [&](Index weight, const float* sum) { operand<Weight>(operands, P::kOutput)[weight] = Weight(*sum); });
}
