#pragma once

// A depthwise filter does nine multiplications for each value moved, so it is bound by loads. A thread takes a small
// tile of outputs for a vector of channels, and loads each pixel under the tile once. The tile's outputs lie a dilation
// apart, so dilated filters share their loads as well. With a stride, a tile is one output.

#include "common.cuh"

template <typename P>
struct DepthwiseTile {
  using Index = typename P::Index;
  using T = typename P::T;
  using Values = float[P::kTileHeight][P::kTileWidth][P::kVector];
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

  // Calls visit(y, x, index, whether it is inside the image) for the tile's outputs.
  template <typename Visit>
  __forceinline__ void for_outputs(const Visit& visit) const {
    const Index first = ((image * P::kOutHeight + top) * P::kOutWidth + left) * P::kOutChannels + channel;
#pragma unroll
    for (int y = 0; y < P::kTileHeight; ++y) {
#pragma unroll
      for (int x = 0; x < P::kTileWidth; ++x) {
        visit(y, x, first + (y * P::kOutWidth + x) * P::kDilation * P::kOutChannels,
              top + y * P::kDilation < P::kOutHeight && left + x * P::kDilation < P::kOutWidth);
      }
    }
  }

  // From an image like the output, with zeros outside it. No load can start before an earlier store, so kernels fetch
  // all that they need first.
  __forceinline__ void fetch(Values& values, const T* source) const {
    for_outputs([&](int y, int x, Index index, bool inside) { load(values[y][x], source + index, inside); });
  }

  // From a weight of [taps, channels].
  template <int kCount>
  static __forceinline__ void fetch_taps(float (&weights)[kCount][P::kVector], const T* source, Index channel) {
#pragma unroll
    for (int tap = 0; tap < kCount; ++tap) {
      load(weights[tap], source + tap * P::kInChannels + channel, channel < P::kInChannels);
    }
  }

  // Calls visit(y, x, tap, lane, input value) for every product of the tile.
  template <typename Visit>
  __forceinline__ void for_products(const T* input, const Visit& visit) const {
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
