#pragma once

// The weight gradients of several 1x1 convolutions of one shape, on tensor cores. A block takes 64 x 64 weights of one
// layer, and a warp 16 x 32. That seldom fills the chip, so blocks split the pixels as a reduction's terms, 128 to
// each.

#include "matrix.cuh"
#include "reduce.cuh"

template <typename P>
__forceinline__ void weight_grads(Operands operands) {
  using Index = typename P::Index;
  __shared__ SharedMatrix<128, 64> images, grads;
  Index layer = blockIdx.x % (P::kKept / kBlockThreads);
  const Index left = take(layer, (P::kInChannels + 63) / 64) * 64, top = take(layer, (P::kOutChannels + 63) / 64) * 64;
  const int down = threadIdx.x / 64, across = threadIdx.x / 32 % 2 * 2;

  const auto add = [&](Index /*sum*/, Index term, float* sums) {
    const auto fetch = [&](SharedMatrix<128, 64>& tile, int position, Index channels, Index first) {
      tile.fill<kBlockThreads>(operand<BFloat16>(operands, position), [&](int row, int column) {
        const Index pixel = 128 * term + row, channel = first + column;
        return pixel < P::kPixels && channel < channels ? pixel * channels + channel : -1;
      });
    };
    fetch(images, 2 * layer, P::kInChannels, left);
    fetch(grads, 2 * layer + 1, P::kOutChannels, top);
    finish_copies();
#pragma unroll
    for (int part = 0; part < 8; ++part) {
      const First grad = grads.transposed<First>(down, part);
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const Second image = images.transposed<Second>(across + i, part);
        mma_16x8x16(sums + 8 * i, grad.pairs, image.pairs[0], image.pairs[1]);
        mma_16x8x16(sums + 8 * i + 4, grad.pairs, image.pairs[2], image.pairs[3]);
      }
    }
    __syncthreads();
  };
  sum_up<P, 16, 1>(operands, add, [&](Index /*sum*/, const float* sums) {
    auto* result = operand<typename P::Result>(operands, P::kOutput + layer);
#pragma unroll
    for (int i = 0; i < 16; i += 2) {
      const Index row = top + 16 * down + Sums::row(i), column = left + 16 * across + Sums::column(i);
      const float pair[2] = {sums[i], sums[i + 1]};
      if (row < P::kOutChannels && column < P::kInChannels) store(result + row * P::kInChannels + column, pair);
    }
  });
}
