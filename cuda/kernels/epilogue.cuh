#pragma once

// activation(result + bias + residual), for the convolutions. P gives each operand's position, or -1.
// With P::kGeluGradient, it gives GELU's slope at result + bias, times the residual operand.

#include "activation.h"
#include "attached.cuh"

using fovea::Activation;

// The standard normal distribution, of which GELU and its slope are made. erff costs more than a depthwise
// convolution's own arithmetic, so where the result becomes bfloat16, formula 7.1.26 of Abramowitz and Stegun, which is
// within 1.5e-7, takes its place.
template <typename Stored>
struct Normal {
  static constexpr float kPeak = 0.39894228F;

  __forceinline__ explicit Normal(float x) {
    if constexpr (kIsBFloat16<Stored>) {
      bell = rough_exp2(x * x * -0.72134752F);
      const float t = rough_inverse(fmaf(fabsf(x), 0.3275911F * 0.70710678F, 1));
      const float half_series =
          fmaf(t, fmaf(t, fmaf(t, fmaf(t, 0.530702715F, -0.726576014F), 0.710706871F), -0.142248368F), 0.127414796F);
      below = 0.5F + copysignf(fmaf(-half_series, t * bell, 0.5F), x);
    } else {
      bell = expf(-0.5F * x * x);
      below = 0.5F * (1 + erff(x * 0.70710678F));
    }
  }

  float below, bell;  // the density is kPeak times the second
};

// For kCount neighbouring channels.
template <typename P, int kCount>
struct Epilogue {
  using T = typename P::T;
  static constexpr auto kActivation = static_cast<Activation>(P::kActivation);

  __forceinline__ Epilogue(Operands operands, typename P::Index channel) {
    if constexpr (P::kBias >= 0) load(bias, operand<typename P::Bias>(operands, P::kBias) + channel);
    if constexpr (kActivation == Activation::prelu) load(slope, operand<float>(operands, P::kSlope) + channel);
  }

  __forceinline__ void apply(float (&values)[kCount], const float (&residual)[kCount]) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      float& value = values[i];
      if constexpr (P::kBias >= 0) value += bias[i];
      if constexpr (P::kResidual >= 0 && !P::kGeluGradient) value += residual[i];
      if constexpr (kActivation == Activation::relu) value = value < 0 ? 0 : value;
      if constexpr (kActivation == Activation::prelu) value = value > 0 ? value : value * slope[i];
      if constexpr (kActivation == Activation::gelu && !P::kGeluGradient) value *= Normal<T>(value).below;
      if constexpr (P::kGeluGradient != 0) {
        const Normal<T> normal(value);
        value = residual[i] * fmaf(value * normal.kPeak, normal.bell, normal.below);
      }
    }
  }

  float bias[kCount], slope[kCount];
};

// For a thread that has one pixel's neighbouring channels, the first of which is element `index` of the output.
template <typename P, int kCount>
__forceinline__ void finish_and_store(Operands operands, float (&values)[kCount], typename P::Index index,
                                      typename P::Index channel) {
  float residual[kCount];
  if constexpr (P::kResidual >= 0) load(residual, operand<typename P::T>(operands, P::kResidual) + index);
  Epilogue<P, kCount>(operands, channel).apply(values, residual);
  deliver<P, typename P::T>(operands, index, values);
}

// In place, after a library's bare convolution.
template <typename P, typename Index>
__forceinline__ void apply_epilogue(Operands operands, Index vector) {
  const Index index = vector * P::kVector;
  float values[P::kVector];
  load(values, operand<typename P::T>(operands, P::kOutput) + index);
  finish_and_store<P>(operands, values, index, index % P::kOutChannels);
}
