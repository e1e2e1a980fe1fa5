#pragma once

#include <numeric>

#include "fovea/cuda/work.h"
#include "fovea/ops/ops.h"

namespace fovea::cuda {

// How threads share out a depthwise filter's outputs: each takes a tile for a vector of channels. See kernels/tile.cuh.
struct Tiling {
  Tiling(const ConvGeometry& sizes, int widest_vector, int tile_height, int tile_width)
      : height(tile_height),
        width(tile_width),
        vector(std::gcd(sizes.in_channels, widest_vector)),
        vectors(sizes.in_channels / vector),
        down(count_tiles(sizes.out_height, height, sizes.dilation.height)),
        across(count_tiles(sizes.out_width, width, sizes.dilation.width)),
        tiles(sizes.batch * down * across) {}

  static int64_t count_tiles(int64_t size, int64_t tile, int dilation) {
    return tile == 1 ? size : ceil_div(size, tile * dilation) * dilation;
  }

  Specialization describe(Specialization kernel) const {
    kernel.set("kVector", vector).set("kTileHeight", height).set("kTileWidth", width);
    return kernel.set("kTilesDown", down).set("kTilesAcross", across);
  }

  // For a kernel that also sums over its tiles. A block takes 64 channels, a whole cache line or two.
  ReductionLayout in_parts(const Hardware& hardware) const {
    const int lanes = std::bit_ceil<uint64_t>(std::min(vectors, 64 / vector));
    const ReductionLayout::Options options{.kept_fastest = true, .blocks_per_multiprocessor = 2, .least_terms = 1};
    return {hardware, vectors, tiles, options, kBlockThreads / lanes};
  }

  int64_t height, width, vector, vectors, down, across, tiles;
};

// A depthwise weight as [taps, channels], which a warp reads in whole lines.
inline Tensor taps_by_channels(const Tensor& weight, DType dtype) {
  return cast(transpose(reshape(weight, {weight.size(0), -1})), dtype);
}

}  // namespace fovea::cuda
