#pragma once

// The functions that kernels apply to values still in registers.

#include <numbers>

#include "fovea/cpu/simd.h"
#include "fovea/ops/convolution.h"

namespace fovea::cpu {

template <typename... Rest>
FOVEA_INLINE Floats polynomial(Floats x, float lowest, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(lowest);
  } else {
    return polynomial(x, rest...) * x + lowest;
  }
}

// For x <= 0, within 3e-7 relatively; results below 1e-37 become zero. exp(x) = 2^n exp(r), with |r| <= ln(2) / 2.
FOVEA_INLINE Floats exp_nonpositive(Floats x) {
  constexpr float kRounder = 0x1.8p23F;  // adding it leaves the nearest integer in the low bits
  const Floats shifted = x * std::numbers::log2e_v<float> + kRounder, n = shifted - kRounder;
  const Floats r = (x - n * 0.693359375F) + n * 2.12194440e-4F;  // ln(2) in two parts, the first exact in products
  const Floats series = polynomial(r, 1.0F, 1.0F, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720);
  return x < -86.0F ? Floats{} : series * std::bit_cast<Floats>((std::bit_cast<Words>(shifted) + 127) << 23);
}

FOVEA_INLINE Floats magnitude(Floats x) { return std::bit_cast<Floats>(std::bit_cast<Words>(x) & 0x7fffffffU); }

struct NormalDistribution {
  Floats below;  // the probability of less than x, within 2e-7
  Floats bell;   // exp(-x^2 / 2)
};

// Abramowitz and Stegun's 7.1.26, halved, at x / sqrt(2).
FOVEA_INLINE NormalDistribution normal_distribution(Floats x) {
  const Floats t = 1.0F / (magnitude(x) * 0.2316418883F + 1.0F), bell = exp_nonpositive(-0.5F * x * x);
  const Floats tail =
      polynomial(t, 0.127414796F, -0.142248368F, 0.7107068705F, -0.7265760135F, 0.5307027145F) * t * bell;
  return {x < 0 ? tail : 1.0F - tail, bell};
}

template <typename V>
FOVEA_INLINE V relu(V x) {
  return x < 0 ? V{} : x;
}
template <typename V>
FOVEA_INLINE V prelu(V x, V slope) {
  return x > 0 ? x : x * slope;
}
FOVEA_INLINE Floats gelu(Floats x) { return x * normal_distribution(x).below; }

template <typename T>
struct EpilogueOperands {
  const float* bias = nullptr;
  const T* residual = nullptr;
  const float* slope = nullptr;
  Activation activation = Activation::none;

  static EpilogueOperands of(Epilogue epilogue, const KernelArgs& args) {
    return {epilogue.bias ? args.in<float>(2) : nullptr,
            epilogue.residual ? args.in<T>(epilogue.residual_index()) : nullptr,
            epilogue.activation == Activation::prelu ? args.in<float>(epilogue.slope_index()) : nullptr,
            epilogue.activation};
  }

  FOVEA_INLINE Floats start(int64_t channel, int64_t count) const {
    return bias ? load(bias + channel, count) : Floats{};
  }

  // What follows the bias, but for GELU, which is left to the kernels that have room for it. `element` indexes the
  // output.
  FOVEA_INLINE Floats finish(Floats sum, int64_t element, int64_t channel, int64_t count) const {
    if (residual) sum += load(residual + element, count);
    if (activation == Activation::relu) return relu(sum);
    return activation == Activation::prelu ? prelu(sum, load(slope + channel, count)) : sum;
  }
};

}  // namespace fovea::cpu
