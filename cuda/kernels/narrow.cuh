#pragma once

// Convolution on tensor cores, for outputs that read at most 64 channels each, as in ResNeXt's groups. A block keeps
// the whole filter of P::kSpan outputs in shared memory, and passes over tiles of the image, 16 outputs wide. A warp
// takes 16 channels of P::kRows rows, so each row of pixels that it loads serves every row of the filter.
// Groups of fewer than 16 are multiplied 16 at a time, by a filter that is zero between them.

#include "epilogue.cuh"
#include "matrix.cuh"

// A block's outputs: P::kBands bands of P::kRows rows of 16 pixels.
template <typename P>
struct ImageTile {
  using Index = typename P::Index;
  using Band = Sums[P::kRows];  // for 16 channels
  static constexpr int kHeight = P::kRows * P::kBands, kInWidth = 15 * P::kStride + P::kKernelWidth;
  static constexpr int kInPixels = ((kHeight - 1) * P::kStride + P::kKernelHeight) * kInWidth;

  __forceinline__ explicit ImageTile(Index tile) : image(tile) {
    left = take(image, (P::kOutWidth + 15) / 16) * 16;
    top = take(image, (P::kOutHeight + kHeight - 1) / kHeight) * kHeight;
  }

  // For a pixel under the tile, its index in the input, or -1 if it is padding.
  __forceinline__ Index locate(unsigned pixel, int channel) const {
    const Index row = top * P::kStride - P::kPadding + int(pixel / kInWidth);
    const Index column = left * P::kStride - P::kPadding + int(pixel % kInWidth);
    const bool inside = row >= 0 && row < P::kInHeight && column >= 0 && column < P::kInWidth;
    return inside ? ((image * P::kInHeight + row) * P::kInWidth + column) * P::kInChannels + channel : -1;
  }

  // Applies column `across` of a filter, whose tiles weight(down) gives, to the channels from 16 * `part` on.
  template <typename Pixels, typename Weight>
  static __forceinline__ void add_column(Band& sums, int band, const Pixels& pixels, int across, int part,
                                         const Weight& weight) {
    Second weights[P::kKernelHeight];
    unrolled<P::kKernelHeight>([&](int down) { weights[down] = weight(down); });
    unrolled<(P::kRows - 1) * P::kStride + P::kKernelHeight>([&](int row) {
      const int first_pixel = (band * P::kRows * P::kStride + row) * kInWidth + across;
      const auto own = pixels.template rows_from<First>(first_pixel, P::kStride, part);
      unrolled<P::kKernelHeight>([&](int down) {
        const int y = (row - down) / P::kStride;
        if (row >= down && (row - down) % P::kStride == 0 && y < P::kRows) sums[y].add_product(own, weights[down]);
      });
    });
  }

  // A lane's sums are columns 2n, 2n + 1, 2n + 8 and 2n + 9 of a tile. A weight's rows are dealt out to make those four
  // neighbouring channels, which is what `finish` expects.
  static __forceinline__ int channel_of(unsigned row) {
    return row / 16 * 16 + row % 8 / 2 * 4 + row % 16 / 8 * 2 + row % 2;
  }

  // Applies the epilogue and stores the results, of which this lane has four channels from `channel` on.
  __forceinline__ void finish(Operands operands, const Epilogue<P, 4>& epilogue, const Band& sums, int band,
                              Index channel, BFloat16* target) const {
    const auto for_outputs = [&](const auto& visit) {
      unrolled<2 * P::kRows>([&](int output) {
        const Index row = top + band * P::kRows + output / 2, column = left + Sums::row(2 * (output % 2));
        visit(output, ((image * P::kOutHeight + row) * P::kOutWidth + column) * P::kOutChannels + channel,
              row < P::kOutHeight && column < P::kOutWidth);
      });
    };
    float residuals[2 * P::kRows][4];
    if constexpr (P::kResidual >= 0) {
      for_outputs([&](int output, Index index, bool inside) {
        load(residuals[output], operand<BFloat16>(operands, P::kResidual) + index, inside);
      });
    }
    for_outputs([&](int output, Index index, bool inside) {
      const float* own = sums[output / 2].at + 2 * (output % 2);
      float values[4] = {own[0], own[1], own[4], own[5]};
      epilogue.apply(values, residuals[output]);
      if (inside) store(target + index, values);
    });
  }

  Index image, top, left;
};

template <typename P>
__forceinline__ void narrow_convolution(Operands operands) {
  using Index = typename P::Index;
  using Tile = ImageTile<P>;
  constexpr int kGroup = P::kInChannels / P::kGroups, kDepth = kGroup < 16 ? 16 : kGroup, kParts = kDepth / 16;
  constexpr int kTaps = P::kKernelHeight * P::kKernelWidth, kThreads = 2 * P::kSpan * P::kBands;
  struct Shared {
    SharedMatrix<P::kSpan, kTaps * kDepth> filter;
    SharedMatrix<Tile::kInPixels, P::kGroups == 1 ? P::kInChannels : P::kSpan> pixels;
  };
  Shared& shared = shared_memory_as<Shared, P>();
  Index split = blockIdx.x, band = threadIdx.x / 32;
  const Index first_channel = take(split, P::kOutChannels / P::kSpan) * P::kSpan, slice = take(band, P::kSpan / 16);
  const Index lane_channel = first_channel + 16 * slice + threadIdx.x % 4 * 4;
  const int first_part = P::kGroups == 1 ? 0 : slice / kParts * kParts;
  const Epilogue<P, 4> epilogue(operands, lane_channel);

  const BFloat16* input = operand<BFloat16>(operands, 0) + (P::kGroups == 1 ? 0 : first_channel);
  const auto fetch_pixels = [&](const Tile& tile) {
    shared.pixels.template fill<kThreads>(input, [&](int pixel, int channel) { return tile.locate(pixel, channel); });
  };
  const auto locate_weight = [&](unsigned row, unsigned column) {
    const int channel = Tile::channel_of(row), read = column % kDepth;
    const bool meets = kGroup >= 16 || read / kGroup == channel % 16 / kGroup;
    return meets ? ((first_channel + channel) * kTaps + int(column / kDepth)) * kGroup + read % kGroup : -1;
  };
  shared.filter.template fill<kThreads, smaller(kGroup, 8)>(operand<BFloat16>(operands, 1), locate_weight);
  fetch_pixels(Tile(split));

#pragma unroll 1
  for (Index tile = split; tile < P::kTiles; tile += P::kSplits) {
    finish_copies();
    typename Tile::Band sums;
    unrolled<kParts * P::kKernelWidth>([&](int step) {
      const int part = step % kParts, across = step / kParts;
      Tile::add_column(sums, band, shared.pixels, across, first_part + part, [&](int down) {
        return shared.filter.second(slice, (down * P::kKernelWidth + across) * kParts + part);
      });
    });
    __syncthreads();
    if (tile + P::kSplits < P::kTiles) fetch_pixels(Tile(tile + P::kSplits));
    Tile(tile).finish(operands, epilogue, sums, band, lane_channel, operand<BFloat16>(operands, P::kOutput));
  }
}
