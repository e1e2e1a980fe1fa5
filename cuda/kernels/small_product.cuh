#pragma once

// A dense convolution with too few outputs to fill the chip, whose time is therefore all waiting. A warp takes 32
// pixels by 32 channels, and warps share out the products as a reduction's terms, 64 to each. Any order of those will
// do, so a lane loads 16 neighbouring bytes straight into the registers that the tensor cores read.

#include "direct.cuh"

template <typename P>
__forceinline__ void small_product(Operands operands) {
  using Index = typename P::Index;
  using Unit = Pack<unsigned, 4>;
  const int row = threadIdx.x % 32 / 4, quarter = threadIdx.x % 4;
  Index tile = Parts<P>().sum / 32;
  const Index left = take(tile, (P::kOutChannels + 31) / 32) * 32, first_pixel = tile * 32 + row;

  // A lane ends with eight neighbouring channels of four pixels. What their epilogue reads is asked for first.
  const Index channel = left + 8 * quarter;
  const auto exists = [&](int i) { return first_pixel + 8 * i < P::kPixels && channel < P::kOutChannels; };
  const auto index = [&](int i) { return (first_pixel + 8 * i) * P::kOutChannels + channel; };
  const Epilogue<P, 8> epilogue(operands, channel < P::kOutChannels ? channel : 0);
  float residuals[4][8];
#pragma unroll
  for (int i = 0; i < 4 && P::kResidual >= 0; ++i)
    load(residuals[i], operand<BFloat16>(operands, P::kResidual) + index(i), exists(i) && Tile<P>::term() == 0);

  const auto fetch = [&](int position, Index at, bool present) {
    return present ? *aligned_as<Unit>(operand<BFloat16>(operands, position) + at) : Unit{};
  };
  const auto add = [&](Index /*sum*/, Index term, float* sums) {
    Unit pixels[8], weights[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const Index depth = 64 * term + i / 4 * 32 + 8 * quarter, tap = depth / P::kInChannels;
      const Index pixel = first_pixel + i % 4 * 8, output = left + row / 2 * 8 + i % 4 * 2 + row % 2;
      const auto source = Filter<P>::input_of(pixel, tap / P::kKernelWidth, tap % P::kKernelWidth);
      const bool is_in_filter = depth < Filter<P>::kSize, is_read = is_in_filter && pixel < P::kPixels && source.exists;
      pixels[i] = fetch(0, source.number * P::kInChannels + depth % P::kInChannels, is_read);
      weights[i] = fetch(1, output * Filter<P>::kSize + depth, is_in_filter && output < P::kOutChannels);
    }
#pragma unroll
    for (int i = 0; i < 32; ++i) {
      const int half = i / 16 * 4, pair = i / 8 % 2 * 2, down = i / 4 % 2, across = i % 4;
      const unsigned *upper = pixels[half + 2 * down].at + pair, *lower = pixels[half + 2 * down + 1].at + pair;
      const unsigned* weight = weights[half + across].at + pair;
      mma_16x8x16(sums + 16 * down + 4 * across, {upper[0], lower[0], upper[1], lower[1]}, weight[0], weight[1]);
    }
  };
  sum_up<P, 32, 1>(operands, add, [&](Index /*sum*/, const float* sums) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      float values[8];
#pragma unroll
      for (int j = 0; j < 8; ++j) values[j] = sums[i / 2 * 16 + j / 2 * 4 + i % 2 * 2 + j % 2];
      epilogue.apply(values, residuals[i]);
      if (exists(i)) store(operand<BFloat16>(operands, P::kOutput) + index(i), values);
    }
  });
}
