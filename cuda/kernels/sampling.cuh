#pragma once

// Resizing, pooling and warping. Gradients gather too, rather than scatter, so that they need no atomics.

#include "attached.cuh"
#include "reduce.cuh"

// An entry of Resample's matrix along one axis. Every output has as many, and spare ones have the source -1.
struct Tap {
  int source;
  float weight;
};

// A reduction, because the gradient of a large enlargement has few outputs with thousands of terms each.
template <typename P>
__forceinline__ void resample(Operands operands) {
  using Index = typename P::Index;
  using T = typename P::T;
  const Tap* rows = reinterpret_cast<const Tap*>(operand<unsigned>(operands, P::kTable) + P::kCounters);
  const Tap* columns = rows + P::kOutHeight * P::kRowTaps;
  const auto add = [&](Index image, Index term, float* sums) {
    const Index channel = take(image, P::kChannels / P::kVector) * P::kVector;
    const Tap column = columns[take(image, P::kOutWidth) * P::kColumnTaps + term % P::kColumnTaps];
    const Tap row = rows[take(image, P::kOutHeight) * P::kRowTaps + term / P::kColumnTaps];
    const Index pixel = (image * P::kInHeight + row.source) * P::kInWidth + column.source;
    float values[P::kVector];
    load(values, operand<T>(operands, 0) + pixel * P::kChannels + channel, row.source >= 0 && column.source >= 0);
#pragma unroll
    for (int i = 0; i < P::kVector; ++i) sums[i] = fmaf(values[i], row.weight * column.weight, sums[i]);
  };
  sum_up<P, P::kVector>(operands, add, [&](Index vector, float(&sums)[P::kVector]) {
    deliver<P, T>(operands, vector * P::kVector, sums);
  });
}

// A thread's vector of channels, in an image of the given size.
template <typename P>
struct Spot {
  using Index = typename P::Index;

  __forceinline__ Spot(Index thread, Index height, Index width) : image(thread) {
    index = image * P::kVector;
    channel = take(image, P::kChannels / P::kVector) * P::kVector;
    x = take(image, width);
    y = take(image, height);
  }

  // The same channels of another pixel of this image.
  __forceinline__ Index at(Index row, Index column, Index height, Index width) const {
    return ((image * height + row) * width + column) * P::kChannels + channel;
  }

  Index image, index, channel, x, y;
};

// The window of output (y, x): its maximum, and the tap where that is first found. A NaN wins.
template <typename P>
struct Window {
  using Index = typename P::Index;

  __forceinline__ Window(const typename P::T* input, const Spot<P>& spot, Index y, Index x) {
#pragma unroll
    for (int i = 0; i < P::kVector; ++i) maximum[i] = negative_infinity(), winner[i] = -1;
#pragma unroll 9
    for (Index tap = 0; tap < P::kKernel * P::kKernel; ++tap) {
      const Index row = y * P::kStride - P::kPadding + tap / P::kKernel;
      const Index column = x * P::kStride - P::kPadding + tap % P::kKernel;
      const bool inside = P::kPadding == 0 || (row >= 0 && row < P::kInHeight && column >= 0 && column < P::kInWidth);
      float values[P::kVector];
      load(values, input + spot.at(row, column, P::kInHeight, P::kInWidth), inside);
#pragma unroll
      for (int i = 0; i < P::kVector; ++i) {
        const bool wins = inside & ((values[i] > maximum[i]) | (values[i] != values[i]) | (winner[i] < 0));
        maximum[i] = wins ? values[i] : maximum[i];
        winner[i] = wins ? tap : winner[i];
      }
    }
  }

  float maximum[P::kVector];
  int winner[P::kVector];
};

template <typename P, typename Index>
__forceinline__ void max_pool(Operands operands, Index thread) {
  using T = typename P::T;
  const Spot<P> spot(thread, P::kOutHeight, P::kOutWidth);
  Window<P> window(operand<T>(operands, 0), spot, spot.y, spot.x);
  deliver<P, T>(operands, spot.index, window.maximum);
}

template <typename P, typename Index>
__forceinline__ void max_pool_grad(Operands operands, Index thread) {
  using T = typename P::T;
  const Spot<P> spot(thread, P::kInHeight, P::kInWidth);
  const auto last = [](Index input, Index outputs) { return smaller((input + P::kPadding) / P::kStride, outputs - 1); };
  const auto covers = [](Index output, Index input) {
    return output >= 0 && output * P::kStride - P::kPadding + P::kKernel > input;
  };
  float sums[P::kVector] = {};
  for (Index y = last(spot.y, P::kOutHeight); covers(y, spot.y); --y) {
    for (Index x = last(spot.x, P::kOutWidth); covers(x, spot.x); --x) {
      float grads[P::kVector];
      load(grads, operand<T>(operands, 1) + spot.at(y, x, P::kOutHeight, P::kOutWidth));
      const Window<P> window(operand<T>(operands, 0), spot, y, x);
      const int tap = (spot.y + P::kPadding - y * P::kStride) * P::kKernel + spot.x + P::kPadding - x * P::kStride;
#pragma unroll
      for (int i = 0; i < P::kVector; ++i) sums[i] += window.winner[i] == tap ? grads[i] : 0;
    }
  }
  deliver<P, T>(operands, spot.index, sums);
}

// One row of a warp's matrix, between pixel coordinates.
struct Coordinate {
  __forceinline__ Coordinate(const float* row, float size, float width, float height)
      : per_x(row[0] * (size / width)),
        per_y(row[1] * (size / height)),
        origin(fmaf(row[2], size / 2, (size - 1) / 2) - per_x * ((width - 1) / 2) - per_y * ((height - 1) / 2)) {}

  __forceinline__ float of(float x, float y) const { return fmaf(per_x, x, fmaf(per_y, y, origin)); }

  float per_x, per_y, origin;
};

template <typename P, typename Index>
__forceinline__ void affine_warp(Operands operands, Index thread) {
  using T = typename P::T;
  constexpr Index kHeight = P::kInHeight, kWidth = P::kInWidth;
  const Spot<P> spot(thread, kHeight, kWidth);
  const float* matrix = operand<float>(operands, 1) + 6 * spot.image;
  const Coordinate across(matrix, kWidth, kWidth, kHeight), down(matrix + 3, kHeight, kWidth, kHeight);

  const float source_x = across.of(spot.x, spot.y), source_y = down.of(spot.x, spot.y);
  const float left = floorf(source_x), top = floorf(source_y);
  const auto first = [](float edge, float size) { return static_cast<Index>(fminf(fmaxf(edge, 0), size)); };
  const auto last = [](float edge, float size) { return static_cast<Index>(fminf(fmaxf(edge, -1), size - 1)); };

  float sums[P::kVector] = {};
  for (Index y = first(top, kHeight); y <= last(top + 1, kHeight); ++y) {
    for (Index x = first(left, kWidth); x <= last(left + 1, kWidth); ++x) {
      const float sideways = 1 - fabsf(source_x - x), upright = 1 - fabsf(source_y - y);
      if (!(sideways > 0 && upright > 0)) continue;
      float values[P::kVector];
      load(values, operand<T>(operands, 0) + spot.at(y, x, kHeight, kWidth));
#pragma unroll
      for (int i = 0; i < P::kVector; ++i) sums[i] = fmaf(values[i], sideways * upright, sums[i]);
    }
  }
  deliver<P, T>(operands, spot.index, sums);
}
