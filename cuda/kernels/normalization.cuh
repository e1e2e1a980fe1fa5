#pragma once

// Layer norm keeps a row in the registers of P::kLanes lanes, so it reads each value once and needs no barrier.

#include "attached.cuh"
#include "reduce.cuh"

template <typename P>
struct Row {
  using Index = typename P::Index;
  static constexpr int kRowsInBlock = kBlockThreads / P::kLanes;

  static __forceinline__ int column(int chunk) { return (chunk * P::kLanes + threadIdx.x % P::kLanes) * P::kVector; }
  static __forceinline__ bool has(int chunk) { return column(chunk) < P::kChannels; }
  static __forceinline__ float mean(float share) { return sum_lanes<P::kLanes>(share) * (1.0F / P::kChannels); }

  template <typename Visit>
  static __forceinline__ void for_each(const Visit& visit) {
#pragma unroll
    for (int chunk = 0; chunk < P::kChunks; ++chunk) {
#pragma unroll
      for (int i = 0; i < P::kVector; ++i) visit(chunk, i);
    }
  }

  template <typename Visit>
  static __forceinline__ void for_chunks(Index row, const Visit& visit) {
#pragma unroll
    for (int chunk = 0; chunk < P::kChunks; ++chunk)
      visit(chunk, row * P::kChannels + column(chunk), row < P::kRows && has(chunk));
  }

  // Beyond the last row or channel it holds zeros, since every lane must take part in the sums.
  template <typename T>
  __forceinline__ Row(const T* matrix, Index row) {
    for_chunks(row, [&](int chunk, Index index, bool present) { load(at[chunk], matrix + index, present); });
  }
  // Of the input that an attached loop may compute.
  __forceinline__ Row(Operands operands, int input, Index row) {
    for_chunks(row, [&](int chunk, Index index, bool present) {
      receive<P>(operands, at[chunk], operand<typename P::T>(operands, input), index, present);
    });
  }

  __forceinline__ void deliver_as(Operands operands, Index row) {
    for_chunks(row, [&](int chunk, Index index, bool present) {
      if (present) deliver<P, typename P::T>(operands, index, at[chunk]);
    });
  }

  // To mean 0 and variance 1. Returns the factor.
  __forceinline__ float standardise() {
    float sum = 0, squares = 0;
    for_each([&](int chunk, int i) { sum += at[chunk][i]; });
    const float centre = mean(sum);
    for_each([&](int chunk, int i) {
      at[chunk][i] = has(chunk) ? at[chunk][i] - centre : 0;
      squares = fmaf(at[chunk][i], at[chunk][i], squares);
    });
    const float factor = rsqrtf(mean(squares) + P::kEpsilon);
    for_each([&](int chunk, int i) { at[chunk][i] *= factor; });
    return factor;
  }

  float at[P::kChunks][P::kVector];
};

template <typename P>
__forceinline__ void layer_norm(Operands operands) {
  const auto row = thread_index<P>() / P::kLanes;
  const Row<P> weight(operand<float>(operands, 1), 0), bias(operand<float>(operands, 2), 0);
  Row<P> x(operands, 0, row);
  x.standardise();
  x.for_each([&](int chunk, int i) { x.at[chunk][i] = fmaf(x.at[chunk][i], weight.at[chunk][i], bias.at[chunk][i]); });
  x.deliver_as(operands, row);
}

// The second and third outputs are each block's part of the weight's and the bias's gradients.
template <typename P>
__forceinline__ void layer_norm_grad(Operands operands) {
  using Index = typename P::Index;
  using T = typename P::T;
  constexpr int kEach = P::kChunks * P::kVector, kRowsInBlock = Row<P>::kRowsInBlock;
  const Row<P> weight(operand<float>(operands, 1), 0);
  float parts[2 * kEach] = {};
  for (Index first = static_cast<Index>(blockIdx.x) * kRowsInBlock; first < P::kRows;
       first += P::kBlocks * kRowsInBlock) {
    const Index row = first + threadIdx.x / P::kLanes;
    Row<P> x(operand<T>(operands, 0), row), grad(operands, 2, row);
    const float factor = x.standardise();
    float sum = 0, dot = 0;
    x.for_each([&](int chunk, int i) {
      float& g = grad.at[chunk][i];
      const int part = chunk * P::kVector + i;
      if (row < P::kRows) parts[part] = fmaf(g, x.at[chunk][i], parts[part]);
      parts[kEach + part] += g;
      g *= weight.at[chunk][i];
      sum += g;
      dot = fmaf(g, x.at[chunk][i], dot);
    });
    const float drift = x.mean(sum), stretch = x.mean(dot);
    x.for_each([&](int chunk, int i) {
      grad.at[chunk][i] = fmaf(-stretch, x.at[chunk][i], grad.at[chunk][i] - drift) * factor;
    });
    grad.deliver_as(operands, row);
  }

  combine_block<P, Adding>(parts);
  if (threadIdx.x >= P::kLanes) return;
  weight.for_each([&](int chunk, int i) {
    if (!weight.has(chunk)) return;
    const Index index = static_cast<Index>(blockIdx.x) * P::kChannels + weight.column(chunk) + i;
    operand<float>(operands, P::kOutput + 1)[index] = parts[chunk * P::kVector + i];
    operand<float>(operands, P::kOutput + 2)[index] = parts[kEach + chunk * P::kVector + i];
  });
}

// The variance of one channel, by a single thread and so slowly. `mean` is a good guess, and is made exact.
template <typename P>
__forceinline__ float variance_alone(const typename P::T* channel, float& mean) {
  double total = 0, squares = 0;
  for (typename P::Index row = 0; row < P::kReduced; ++row) {
    const double offset = float(channel[row * P::kKept * P::kVector]) - mean;
    total += offset;
    squares += offset * offset;
  }
  mean += total / P::kReduced;
  return (squares - total * total / P::kReduced) / P::kReduced;
}

// Mean and variance in one pass. Sums are taken about a rough mean, so that the variance does not cancel away when the
// mean is large. In the rare case that an outlier has pulled the rough mean far away, that channel is summed again.
template <typename P>
__forceinline__ void moments(Operands operands) {
  using Index = typename P::Index;
  constexpr int kVector = P::kVector, kSamples = 4;
  constexpr float kFarthestSquared = 1024;  // in variances
  const auto* x = operand<typename P::T>(operands, 0);
  const Index own = Parts<P>().sum;
  float pivot[kVector] = {};
#pragma unroll
  for (int sample = 0; sample < kSamples; ++sample) {
    float values[kVector];
    load(values, x + (P::kReduced * (2LL * sample + 1) / (2 * kSamples) * P::kKept + own) * kVector, own < P::kKept);
#pragma unroll
    for (int i = 0; i < kVector; ++i) pivot[i] += values[i] / kSamples;
  }

  const auto add = [&](Index vector, Index row, float* sums) {
    float values[kVector];
    load(values, x + (row * P::kKept + vector) * kVector);
#pragma unroll
    for (int i = 0; i < kVector; ++i) {
      const float offset = values[i] - pivot[i];
      sums[i] += offset;
      sums[kVector + i] = fmaf(offset, offset, sums[kVector + i]);
    }
  };
  sum_up<P, 2 * kVector>(operands, add, [&](Index vector, const float* sums) {
    float means[kVector], variances[kVector];
#pragma unroll
    for (int i = 0; i < kVector; ++i) {
      const float offset = sums[i] / P::kReduced;
      float variance = fmaf(-offset, offset, sums[kVector + i] / P::kReduced);
      means[i] = pivot[i] + offset;
      if (offset * offset > kFarthestSquared * variance)
        variance = variance_alone<P>(x + vector * kVector + i, means[i]);
      variances[i] = variance < 0 ? 0 : variance;
    }
    store(operand<float>(operands, P::kOutput + 1) + vector * kVector, variances);
    deliver<P, float>(operands, vector * kVector, means);
  });
}
