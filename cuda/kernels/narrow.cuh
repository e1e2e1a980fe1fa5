#pragma once

// Convolution on tensor cores, for outputs that read at most 64 channels each, as in ResNeXt's groups. A block keeps
// the whole filter of P::kSpan outputs in shared memory, and passes over tiles of the image, 16 outputs wide. A warp
// takes 16 channels of P::kRows rows, so each row of pixels that it loads serves every row of the filter.
// Groups of fewer than 16 are multiplied 16 at a time, by a filter that is zero between them.

#include "epilogue.cuh"
#include "matrix.cuh"

template <typename P>
struct NarrowBlock {
  using Index = typename P::Index;
  static constexpr int kGroup = P::kInChannels / P::kGroups, kDepth = kGroup < 16 ? 16 : kGroup;
  static constexpr int kTaps = P::kKernelHeight * P::kKernelWidth, kHeight = P::kRows * P::kBands;
  static constexpr int kInHeight = (kHeight - 1) * P::kStride + P::kKernelHeight;
  static constexpr int kInWidth = 15 * P::kStride + P::kKernelWidth;
  static constexpr int kThreads = 2 * P::kSpan * P::kBands;

  // A lane's sums are columns 2n, 2n + 1, 2n + 8 and 2n + 9 of a tile. The filter's rows are dealt out to make those
  // four neighbouring channels.
  __forceinline__ void fetch_filter(const BFloat16* source, Index first_channel) {
    filter.template fill<kThreads, smaller(kGroup, 8)>(source, [&](unsigned row, unsigned column) {
      const int channel = row / 16 * 16 + row % 8 / 2 * 4 + row % 16 / 8 * 2 + row % 2, input = column % kDepth;
      const bool meets = kGroup >= 16 || input / kGroup == channel % 16 / kGroup;
      return meets ? ((first_channel + channel) * kTaps + int(column / kDepth)) * kGroup + input % kGroup : -1;
    });
  }

  // Where a tile's outputs start.
  struct Corner {
    __forceinline__ explicit Corner(Index tile) : image(tile) {
      left = take(image, (P::kOutWidth + 15) / 16) * 16;
      top = take(image, (P::kOutHeight + kHeight - 1) / kHeight) * kHeight;
    }

    Index image, top, left;
  };

  __forceinline__ void fetch_pixels(const BFloat16* source, const Corner& corner) {
    pixels.template fill<kThreads>(source, [&](unsigned pixel, int channel) {
      const Index row = corner.top * P::kStride - P::kPadding + int(pixel / kInWidth);
      const Index column = corner.left * P::kStride - P::kPadding + int(pixel % kInWidth);
      const bool inside = row >= 0 && row < P::kInHeight && column >= 0 && column < P::kInWidth;
      return inside ? ((corner.image * P::kInHeight + row) * P::kInWidth + column) * P::kInChannels + channel : -1;
    });
  }

  // For the outputs from 16 * `slice` on, in the rows from `top` on.
  __forceinline__ void multiply(Sums (&sums)[P::kRows], int slice, int top) const {
    constexpr int kParts = kDepth / 16;
    const int first_part = P::kGroups == 1 ? 0 : slice / kParts * kParts;
#pragma unroll
    for (int step = 0; step < kParts * P::kKernelWidth; ++step) {
      const int part = step % kParts, across = step / kParts;
      Second weights[P::kKernelHeight];
#pragma unroll
      for (int down = 0; down < P::kKernelHeight; ++down) {
        weights[down] = filter.second(slice, (down * P::kKernelWidth + across) * kParts + part);
      }
#pragma unroll
      for (int row = 0; row < (P::kRows - 1) * P::kStride + P::kKernelHeight; ++row) {
        const auto own = pixels.template rows_from<First>((top * P::kStride + row) * kInWidth + across, P::kStride,
                                                          first_part + part);
#pragma unroll
        for (int down = 0; down < P::kKernelHeight; ++down) {
          const int y = (row - down) / P::kStride;
          if (row >= down && (row - down) % P::kStride == 0 && y < P::kRows) sums[y].add_product(own, weights[down]);
        }
      }
    }
  }

  SharedMatrix<P::kSpan, kTaps * kDepth> filter;
  SharedMatrix<kInHeight * kInWidth, P::kGroups == 1 ? P::kInChannels : P::kSpan> pixels;
};

template <typename P>
__forceinline__ void narrow_convolution(Operands operands) {
  using Index = typename P::Index;
  using Block = NarrowBlock<P>;
  using Corner = typename Block::Corner;
  Block& block = shared_memory_as<Block, P>();
  Index split = blockIdx.x, band = threadIdx.x / 32;
  const Index first_channel = take(split, P::kOutChannels / P::kSpan) * P::kSpan, slice = take(band, P::kSpan / 16);
  const Index channel = first_channel + 16 * slice + threadIdx.x % 4 * 4;
  const Epilogue<P, 4> epilogue(operands, channel);
  const BFloat16* input = operand<BFloat16>(operands, 0) + (P::kGroups == 1 ? 0 : first_channel);
  block.fetch_filter(operand<BFloat16>(operands, 1), first_channel);
  block.fetch_pixels(input, Corner(split));

#pragma unroll 1
  for (Index tile = split; tile < P::kTiles; tile += P::kSplits) {
    finish_copies();
    Sums sums[P::kRows];
    block.multiply(sums, slice, band * P::kRows);
    __syncthreads();
    if (tile + P::kSplits < P::kTiles) block.fetch_pixels(input, Corner(tile + P::kSplits));

    const Corner corner(tile);
    const auto for_outputs = [&](const auto& visit) {
#pragma unroll
      for (int output = 0; output < 2 * P::kRows; ++output) {
        const Index row = corner.top + band * P::kRows + output / 2, column = corner.left + Sums::row(2 * (output % 2));
        visit(output, ((corner.image * P::kOutHeight + row) * P::kOutWidth + column) * P::kOutChannels + channel,
              row < P::kOutHeight && column < P::kOutWidth);
      }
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
      if (inside) store(operand<BFloat16>(operands, P::kOutput) + index, values);
    });
  }
}
