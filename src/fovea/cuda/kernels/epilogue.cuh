#pragma once

// activation(result + bias + residual), for the convolutions. P gives each operand's position, or -1.

#include "common.cuh"

// The last multiplies GELU's slope by the residual operand, instead of adding that.
enum class Activation { none, relu, prelu, gelu, gelu_gradient };

// The standard normal distribution, of which GELU and its slope are made. erff costs more than a depthwise
// convolution's own arithmetic, so where the result becomes bfloat16, formula 7.1.26 of Abramowitz and Stegun, which is
// within 1.5e-7, takes its place.
template <typename Stored>
struct Normal {
  __forceinline__ explicit Normal(float x) {
    const float bell = kIsBFloat16<Stored> ? __expf(-0.5F * x * x) : expf(-0.5F * x * x);
    const float t = __fdividef(1, fmaf(fabsf(x), 0.3275911F * 0.70710678F, 1));
    const float series =
        t * fmaf(t, fmaf(t, fmaf(t, fmaf(t, 1.061405429F, -1.453152027F), 1.421413741F), -0.284496736F), 0.254829592F);
    const float tail = 0.5F * series * bell;
    below = kIsBFloat16<Stored> ? (x < 0 ? tail : 1 - tail) : 0.5F * (1 + erff(x * 0.70710678F));
    density = 0.39894228F * bell;
  }

  float below, density;
};

// For neighbouring channels of one pixel, the first of which is element `index` of the output.
template <typename P, int kCount>
__forceinline__ void finish_and_store(Operands operands, float (&values)[kCount], typename P::Index index,
                                      typename P::Index channel) {
  using T = typename P::T;
  constexpr auto kActivation = static_cast<Activation>(P::kActivation);
  float bias[kCount], residual[kCount], slope[kCount];
  if constexpr (P::kBias >= 0) load(bias, operand<typename P::Bias>(operands, P::kBias) + channel);
  if constexpr (P::kResidual >= 0) load(residual, operand<T>(operands, P::kResidual) + index);
  if constexpr (kActivation == Activation::prelu) load(slope, operand<float>(operands, P::kSlope) + channel);
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    float& value = values[i];
    if constexpr (P::kBias >= 0) value += bias[i];
    if constexpr (P::kResidual >= 0 && kActivation != Activation::gelu_gradient) value += residual[i];
    if constexpr (kActivation == Activation::relu) value = value < 0 ? 0 : value;
    if constexpr (kActivation == Activation::prelu) value = value > 0 ? value : value * slope[i];
    if constexpr (kActivation == Activation::gelu) value *= Normal<T>(value).below;
    if constexpr (kActivation == Activation::gelu_gradient) {
      const Normal<T> normal(value);
      value = residual[i] * fmaf(value, normal.density, normal.below);
    }
  }
  store(operand<T>(operands, P::kOutput) + index, values);
}

// In place, after a library's bare convolution.
template <typename P>
__forceinline__ void apply_epilogue(Operands operands) {
  if (thread_index<P>() >= P::kThreads) return;
  const auto index = thread_index<P>() * P::kVector;
  float values[P::kVector];
  load(values, operand<typename P::T>(operands, P::kOutput) + index);
  finish_and_store<P>(operands, values, index, index % P::kOutChannels);
}
