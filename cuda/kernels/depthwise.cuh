#pragma once

// Depthwise convolution, a tile to a thread. The input gradient is the forward pass with the filter turned round.

#include "epilogue.cuh"
#include "reduce.cuh"
#include "tile.cuh"

// Calls also(y, x, tap, lane, input value) for every product, and leaves the outputs in `sums`.
template <typename P, bool kTurned, typename Also>
__forceinline__ void convolve_tile(Operands operands, const DepthwiseTile<P>& tile,
                                   const float (&weights)[DepthwiseTile<P>::kTaps][P::kVector],
                                   typename DepthwiseTile<P>::Values& sums, const Also& also) {
  using T = typename P::T;
  const Epilogue<P, P::kVector> epilogue(operands, tile.channel);
  typename DepthwiseTile<P>::Values residuals;
  if constexpr (P::kResidual >= 0) tile.fetch(residuals, operand<T>(operands, P::kResidual));
  tile.for_products(operand<T>(operands, 0), [&](int y, int x, int tap, int i, float value) {
    const int own = kTurned ? tile.kTaps - 1 - tap : tap;
    sums[y][x][i] = fmaf(value, weights[own][i], sums[y][x][i]);
    also(y, x, own, i, value);
  });
  tile.for_outputs([&](int y, int x, auto index, bool inside) {
    epilogue.apply(sums[y][x], residuals[y][x]);
    if (inside) store(operand<T>(operands, P::kOutput) + index, sums[y][x]);
  });
}

template <typename P, typename Index>
__forceinline__ void depthwise(Operands operands, Index image) {
  constexpr Index kTiles = P::kTilesDown * P::kTilesAcross;
  // A block takes one cache line of channels and many tiles, whose overlap it then finds in its own cache.
  const Index lane = take(image, P::kLanes), place = take(image, kTiles);
  const Index line = take(image, P::kInChannels / P::kVector / P::kLanes);
  const DepthwiseTile<P> tile(image * kTiles + place, (line * P::kLanes + lane) * P::kVector);

  float weights[DepthwiseTile<P>::kTaps][P::kVector];
  tile.fetch_taps(weights, operand<typename P::T>(operands, 1), tile.channel);
  typename DepthwiseTile<P>::Values sums = {};
  convolve_tile<P, P::kTurned != 0>(operands, tile, weights, sums, [](int, int, int, int, float) {});
}

template <typename P>
__forceinline__ void depthwise_weight_grad(Operands operands) {
  using Index = typename P::Index;
  using T = typename P::T;
  using Weight = typename P::Result;
  constexpr int kTaps = DepthwiseTile<P>::kTaps, kValues = kTaps * P::kVector;
  const auto add = [&](Index vector, Index place, float* sums) {
    const DepthwiseTile<P> tile(place, vector * P::kVector);
    typename DepthwiseTile<P>::Values grads;
    tile.fetch(grads, operand<T>(operands, 1));
    tile.for_products(operand<T>(operands, 0), [&](int y, int x, int tap, int i, float value) {
      sums[i * kTaps + tap] = fmaf(value, grads[y][x][i], sums[i * kTaps + tap]);
    });
  };
  sum_up<P, kValues, 1>(operands, add, [&](Index vector, const float* sums) {
#pragma unroll
    for (int i = 0; i < kValues; ++i) operand<Weight>(operands, P::kOutput)[vector * kValues + i] = Weight(sums[i]);
  });
}

// All gradients of a 3x3 convolution that keeps its image's size. Each gradient value under a tile meets a weight for
// the input's gradient, and a pixel of the image, which is the last input, for that weight's. The outputs after the
// first are parts of sums for each channel: nine for the weight, the incoming gradient, and the outgoing one.
template <typename P>
__forceinline__ void depthwise_grads(Operands operands) {
  using T = typename P::T;
  using Tiles = DepthwiseTile<P>;
  constexpr int kVector = P::kVector, kCentre = 4, kIncoming = 9 * kVector, kOutgoing = 10 * kVector;
  const Parts<P> parts;
  float weights[9][kVector], totals[11 * kVector] = {};
  Tiles::fetch_taps(weights, operand<T>(operands, 1), parts.sum * kVector);
  parts.add_up(totals, [&](auto place) {
    const Tiles tile(place, parts.sum * kVector);
    typename Tiles::Values pixels, sums = {};
    tile.fetch(pixels, operand<T>(operands, P::kOutput - 1));
    convolve_tile<P, true>(operands, tile, weights, sums, [&](int y, int x, int tap, int i, float grad) {
      totals[9 * i + tap] = fmaf(grad, pixels[y][x][i], totals[9 * i + tap]);
      if (tap == kCentre) totals[kIncoming + i] += grad;
    });
    tile.for_outputs([&](int y, int x, auto /*index*/, bool inside) {
#pragma unroll
      for (int i = 0; i < kVector; ++i) totals[kOutgoing + i] += inside ? sums[y][x][i] : 0;
    });
  });
  parts.template store_to<9 * kVector>(operands[P::kOutput + 1], totals);
  parts.template store_to<kVector>(operands[P::kOutput + 2], totals + kIncoming);
  parts.template store_to<kVector>(operands[P::kOutput + 3], totals + kOutgoing);
}
