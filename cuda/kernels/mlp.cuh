#pragma once

// PVT's MLP in one kernel: a 1x1 convolution to many hidden channels, a 3x3 depthwise one with GELU, and a 1x1 one
// back. A block takes a tile of the image through the hidden channels, P::kSlices times 16 at a time. It puts their
// values under the tile in shared memory; then each warp filters its band, and multiplies the result from its
// registers. The operands are the image, each convolution's weight and bias, and any residual.

#include "narrow.cuh"

template <typename P>
__forceinline__ void mlp(Operands operands) {
  using Index = typename P::Index;
  using Tile = ImageTile<P>;
  constexpr Index kThreads = 32 * P::kBands, kChunk = 16 * P::kSlices;
  constexpr int kPixelTiles = (Tile::kInPixels - 1) / (16 * P::kBands) + 1;  // for each warp
  struct Shared {
    SharedMatrix<16 * kPixelTiles * P::kBands, P::kInChannels> pixels;
    SharedMatrix<16 * kPixelTiles * P::kBands, kChunk> hidden;
    SharedMatrix<kChunk, P::kInChannels> first_weight;
    SharedMatrix<1, kChunk> first_bias, filter_bias;
    SharedMatrix<9, kChunk> taps;
    SharedMatrix<P::kOutChannels, kChunk> last_weight;
  };
  Shared& shared = shared_memory_as<Shared, P>();
  const Tile tile(blockIdx.x);
  const int band = threadIdx.x / 32;
  const auto from = [&](int position, Index index) { return operand<BFloat16>(operands, position) + index; };
  const auto fetch_first_layer = [&](Index start) {
    shared.first_weight.template copy_from<kThreads>(from(1, start * P::kInChannels), P::kInChannels, kChunk);
    shared.first_bias.template copy_from<kThreads, Index>(from(2, start), 0, 1);
  };
  const auto start_as = [](auto& tiles, const auto& bias) {
    for_tiles(tiles, [&](Sums& sums, int slice, int /*row*/) {
      unrolled<8>([&](int i) { sums.at[i] = bias.at[0][16 * slice + Sums::column(i)]; });
    });
  };
  shared.pixels.template fill<kThreads>(from(0, 0), [&](int pixel, int column) { return tile.locate(pixel, column); });
  fetch_first_layer(0);

  // Each half of the loop starts the copies that the other half needs.
  typename Tile::Band results[P::kOutChannels / 16];
#pragma unroll 1
  for (Index start = 0; start < P::kHidden; start += kChunk) {
    finish_copies();
    shared.taps.template copy_from<kThreads, Index>(from(3, start), P::kHidden, 9);
    shared.filter_bias.template copy_from<kThreads, Index>(from(4, start), 0, 1);
    shared.last_weight.template fill<kThreads>(
        from(5, start), [](int row, int column) { return Tile::channel_of(row) * P::kHidden + column; });
    Sums hidden[P::kSlices][kPixelTiles];
    start_as(hidden, shared.first_bias);
    add_products<P::kInChannels / 16>(
        hidden, [&](int row, int part) { return shared.pixels.first(band * kPixelTiles + row, part); },
        [&](int slice, int part) { return shared.first_weight.second(slice, part); });
    for_tiles(hidden, [&](Sums& sums, int slice, int row) {
      const int pixel = 16 * (band * kPixelTiles + row);
      unrolled<8>([&](int i) {
        const bool is_padding = tile.locate(pixel + Sums::row(i), 0) < 0;
        if (is_padding || (P::kFirstRelu && sums.at[i] < 0)) sums.at[i] = 0;
      });
      sums.store_to(&shared.hidden.at[pixel][16 * slice], shared.hidden.kPitch, 16);
    });

    finish_copies();
    if (start + kChunk < P::kHidden) fetch_first_layer(start + kChunk);
    typename Tile::Band filtered[P::kSlices];
    start_as(filtered, shared.filter_bias);
    unrolled<3 * P::kSlices>([&](int step) {
      const int across = step % 3, slice = step / 3;
      // As a diagonal matrix, a tap is a product for tensor cores, which leaves the other units to the GELU.
      const auto tap = [&](int down) { return shared.taps.diagonal(3 * down + across, slice); };
      Tile::add_column(filtered[slice], band, shared.hidden, across, slice, tap);
    });
    for_tiles(filtered, [](Sums& sums, int /*slice*/, int /*row*/) {
      unrolled<8>([&](int i) { sums.at[i] *= Normal<BFloat16>(sums.at[i]).below; });
    });
    add_products<P::kSlices>(
        results, [&](int row, int slice) { return filtered[slice][row].rounded(); },
        [&](int out, int slice) { return shared.last_weight.second(out, slice); });
  }

  // From operand 4 on, the last convolution's lie where a lone one's would.
  unrolled<P::kOutChannels / 16>([&](int out) {
    const Index channel = 16 * out + threadIdx.x % 4 * 4;
    tile.finish(operands + 4, Epilogue<P, 4>(operands + 4, channel), results[out], band, channel, from(P::kOutput, 0));
  });
}
