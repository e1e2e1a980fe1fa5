#pragma once

// Depthwise convolution does nine multiplications for each value moved, so it is bound by loads. A thread takes a
// small tile of outputs for a vector of channels, and loads each pixel under the tile once. The tile's outputs lie a
// dilation apart, so dilated filters share their loads as well. With a stride, a tile is one output.
// The input gradient is the forward kernel with the filter turned round.

#include "epilogue.cuh"
#include "reduce.cuh"

template <typename P>
struct DepthwiseTile {
  using Index = typename P::Index;
  static constexpr int kTaps = P::kKernelHeight * P::kKernelWidth;

  // Tiles are numbered down the columns, where neighbours overlap most.
  __forceinline__ DepthwiseTile(Index tile, Index first_channel) : channel(first_channel) {
    top = first_output(take(tile, P::kTilesDown), P::kTileHeight);
    left = first_output(take(tile, P::kTilesAcross), P::kTileWidth);
    image = tile;
  }

  static __forceinline__ Index first_output(Index tile, Index size) {
    return size == 1 ? tile : tile / P::kDilation * P::kDilation * size + tile % P::kDilation;
  }

  // Calls visit(y, x, index) for the tile's outputs that are inside the image.
  template <typename Visit>
  __forceinline__ void for_outputs(const Visit& visit) const {
#pragma unroll
    for (int y = 0; y < P::kTileHeight; ++y) {
#pragma unroll
      for (int x = 0; x < P::kTileWidth; ++x) {
        const Index row = top + y * P::kDilation, column = left + x * P::kDilation;
        if (row >= P::kOutHeight || column >= P::kOutWidth) continue;
        visit(y, x, ((image * P::kOutHeight + row) * P::kOutWidth + column) * P::kOutChannels + channel);
      }
    }
  }

  // Calls visit(y, x, tap, lane, input value) for every product of the tile.
  template <typename Visit>
  __forceinline__ void for_products(const typename P::T* input, const Visit& visit) const {
    const Index first_row = top * P::kStride - P::kPadding, first_column = left * P::kStride - P::kPadding;
    input += ((image * P::kInHeight + first_row) * P::kInWidth + first_column) * P::kInChannels + channel;
#pragma unroll
    for (int down = 0; down < P::kTileHeight + P::kKernelHeight - 1; ++down) {
#pragma unroll
      for (int across = 0; across < P::kTileWidth + P::kKernelWidth - 1; ++across) {
        const Index row = first_row + down * P::kDilation, column = first_column + across * P::kDilation;
        float pixel[P::kVector];
        load(pixel, input + (down * P::kInWidth + across) * P::kDilation * P::kInChannels,
             row >= 0 && row < P::kInHeight && column >= 0 && column < P::kInWidth);
#pragma unroll
        for (int tap = 0; tap < kTaps; ++tap) {
          const int y = down - tap / P::kKernelWidth, x = across - tap % P::kKernelWidth;
          if (y < 0 || y >= P::kTileHeight || x < 0 || x >= P::kTileWidth) continue;
#pragma unroll
          for (int lane = 0; lane < P::kVector; ++lane) visit(y, x, tap, lane, pixel[lane]);
        }
      }
    }
  }

  Index image, top, left, channel;
};

// The weight is [taps, channels], so that a warp reads it in whole lines.
template <typename P>
__forceinline__ void depthwise(Operands operands) {
  using Index = typename P::Index;
  using T = typename P::T;
  constexpr int kTaps = DepthwiseTile<P>::kTaps;
  constexpr Index kTiles = P::kTilesDown * P::kTilesAcross;
  // A block takes one cache line of channels and many tiles, whose overlap it then finds in its own cache.
  Index image = thread_index<P>();
  if (image >= P::kThreads) return;
  const Index lane = take(image, P::kLanes), place = take(image, kTiles);
  const Index line = take(image, P::kInChannels / P::kVector / P::kLanes);
  const DepthwiseTile<P> tile(image * kTiles + place, (line * P::kLanes + lane) * P::kVector);

  float weights[kTaps][P::kVector];
#pragma unroll
  for (int tap = 0; tap < kTaps; ++tap) {
    load(weights[tap], operand<T>(operands, 1) + (P::kTurned ? kTaps - 1 - tap : tap) * P::kInChannels + tile.channel);
  }
  float sums[P::kTileHeight][P::kTileWidth][P::kVector] = {};
  tile.for_products(operand<T>(operands, 0), [&](int y, int x, int tap, int i, float value) {
    sums[y][x][i] = fmaf(value, weights[tap][i], sums[y][x][i]);
  });
  tile.for_outputs([&](int y, int x, Index index) { finish_and_store<P>(operands, sums[y][x], index, tile.channel); });
}

template <typename P>
__forceinline__ void depthwise_weight_grad(Operands operands) {
  using Index = typename P::Index;
  using T = typename P::T;
  using Weight = typename P::Result;
  constexpr int kTaps = DepthwiseTile<P>::kTaps, kValues = kTaps * P::kVector;
  const auto add = [&](Index vector, Index place, float* sums) {
    const DepthwiseTile<P> tile(place, vector * P::kVector);
    float grads[P::kTileHeight][P::kTileWidth][P::kVector] = {};
    tile.for_outputs([&](int y, int x, Index index) { load(grads[y][x], operand<T>(operands, 1) + index); });
    tile.for_products(operand<T>(operands, 0), [&](int y, int x, int tap, int i, float value) {
      sums[i * kTaps + tap] = fmaf(value, grads[y][x][i], sums[i * kTaps + tap]);
    });
  };
  sum_up<P, kValues, 1>(operands, add, [&](Index vector, const float* sums) {
#pragma unroll
    for (int i = 0; i < kValues; ++i) operand<Weight>(operands, P::kOutput)[vector * kValues + i] = Weight(sums[i]);
  });
}
