#pragma once

// The contrast operator. A pixel's channels lie in neighbouring lanes of a warp, so the two edge filters, the sums over
// channels and the weighting need one pass over the image. The gradient computes all that again, rather than load it.
// The first operands are always the image and the two filters' six taps each.

#include "reduce.cuh"
#include "tile.cuh"

// Which of filter 0's (sideways) or filter 1's (upright) taps lies at a place of the 3x3 window, or -1.
constexpr int edge_tap(int filter, int place) {
  const int row = place / 3, column = place % 3;
  if ((filter == 0 ? column : row) == 1) return -1;
  return filter == 0 ? 2 * row + column / 2 : 3 * (row / 2) + column;
}

template <typename P>
struct Neighbourhoods {
  using T = typename P::T;
  using Tiles = DepthwiseTile<P>;
  static constexpr int kVector = P::kVector;

  // Spare threads take part in the sums, with a tile below the image.
  static __forceinline__ Tiles own_tile() {
    const auto thread = thread_index<P>();
    Tiles own(thread / P::kLanes, thread % P::kLanes * kVector);
    if (thread >= P::kThreads || own.channel >= P::kInChannels) own.top = P::kInHeight + 1;
    return own;
  }

  __forceinline__ explicit Neighbourhoods(Operands operands) {
    float weights[2][6][kVector];
    Tiles::fetch_taps(weights[0], operand<T>(operands, 1), tile.channel);
    Tiles::fetch_taps(weights[1], operand<T>(operands, 2), tile.channel);
    tile.for_products(operand<T>(operands, 0), [&](int y, int x, int place, int i, float value) {
      if (place == 4) pixels[y][x][i] = value;
#pragma unroll
      for (int filter = 0; filter < 2; ++filter) {
        const int tap = edge_tap(filter, place);
        if (tap >= 0) edges[filter][y][x][i] = fmaf(value, weights[filter][tap][i], edges[filter][y][x][i]);
      }
    });
  }

  static __forceinline__ float dot(const float (&a)[kVector], const float (&b)[kVector]) {
    float share = a[0] * b[0];
#pragma unroll
    for (int i = 1; i < kVector; ++i) share = fmaf(a[i], b[i], share);
    return sum_lanes<P::kLanes>(share);
  }

  // The names are those in the op's definition.
  struct Likeness {
    float around[kVector], x_squared, around_squared, scale, cosine;
  };
  __forceinline__ Likeness likeness(int y, int x) const {
    Likeness own;
#pragma unroll
    for (int i = 0; i < kVector; ++i) {
      own.around[i] = fmaf(edges[0][y][x][i], edges[0][y][x][i], edges[1][y][x][i] * edges[1][y][x][i]);
    }
    own.x_squared = dot(pixels[y][x], pixels[y][x]);
    own.around_squared = dot(own.around, own.around);
    own.scale = rsqrtf(fmaf(own.x_squared, own.around_squared, P::kEpsilon));
    own.cosine = dot(pixels[y][x], own.around) * own.scale;
    return own;
  }

  const Tiles tile = own_tile();
  typename Tiles::Values pixels, edges[2] = {};
};

template <typename P>
__forceinline__ void contrast(Operands operands) {
  Neighbourhoods<P> near(operands);
  near.tile.for_outputs([&](int y, int x, auto index, bool inside) {
    const float weight = 1 - near.likeness(y, x).cosine;
#pragma unroll
    for (float& value : near.pixels[y][x]) value *= weight;
    if (inside) store(operand<typename P::T>(operands, P::kOutput) + index, near.pixels[y][x]);
  });
}

// To the gradients of the two filters' responses, and the part of the image's that passes through neither.
template <typename P>
__forceinline__ void contrast_grad(Operands operands) {
  using T = typename P::T;
  const Neighbourhoods<P> near(operands);
  typename DepthwiseTile<P>::Values grads;
  near.tile.fetch(grads, operand<T>(operands, 3));
  near.tile.for_outputs([&](int y, int x, auto index, bool inside) {
    const auto own = near.likeness(y, x);
    const float pull = near.dot(grads[y][x], near.pixels[y][x]) * own.scale, stretch = pull * own.cosine * own.scale;
    float results[3][P::kVector];
#pragma unroll
    for (int i = 0; i < P::kVector; ++i) {
      const float pixel = near.pixels[y][x][i];
      const float twice_around_grad = fmaf(2 * stretch * own.x_squared, own.around[i], -2 * pull * pixel);
      results[0][i] = twice_around_grad * near.edges[0][y][x][i];
      results[1][i] = twice_around_grad * near.edges[1][y][x][i];
      results[2][i] =
          fmaf(grads[y][x][i], 1 - own.cosine, fmaf(stretch * own.around_squared, pixel, -pull * own.around[i]));
    }
#pragma unroll
    for (int output = 0; output < 3; ++output) {
      if (inside) store(operand<T>(operands, P::kOutput + output) + index, results[output]);
    }
  });
}

// From those three, to the image's gradient and parts of the taps', as depthwise_grads does for one filter.
template <typename P>
__forceinline__ void edges_grad(Operands operands) {
  using T = typename P::T;
  using Tiles = DepthwiseTile<P>;
  constexpr int kVector = P::kVector, kEach = 6 * kVector;
  const Parts<P> parts;
  float weights[2][6][kVector], totals[2 * kEach] = {};
  Tiles::fetch_taps(weights[0], operand<T>(operands, 1), parts.sum * kVector);
  Tiles::fetch_taps(weights[1], operand<T>(operands, 2), parts.sum * kVector);
  parts.add_up(totals, [&](auto place) {
    const Tiles tile(place, parts.sum * kVector);
    typename Tiles::Values pixels, sums;
    tile.fetch(pixels, operand<T>(operands, 0));
    tile.fetch(sums, operand<T>(operands, 5));
#pragma unroll
    for (int filter = 0; filter < 2; ++filter) {
      tile.for_products(operand<T>(operands, 3 + filter), [&](int y, int x, int turned, int i, float grad) {
        const int tap = edge_tap(filter, 8 - turned);
        if (tap < 0) return;
        sums[y][x][i] = fmaf(grad, weights[filter][tap][i], sums[y][x][i]);
        float& total = totals[filter * kEach + 6 * i + tap];
        total = fmaf(grad, pixels[y][x][i], total);
      });
    }
    tile.for_outputs([&](int y, int x, auto index, bool inside) {
      if (inside) store(operand<T>(operands, P::kOutput) + index, sums[y][x]);
    });
  });
  parts.template store_to<kEach>(operands[P::kOutput + 1], totals);
  parts.template store_to<kEach>(operands[P::kOutput + 2], totals + kEach);
}
