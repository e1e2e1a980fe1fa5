#pragma once

// The functions that kernels apply to values still in registers.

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

// 2^x for x <= 0, within 2e-7 relatively; results below 2^-125 become zero. 2^x = 2^n 2^r, with |r| <= 1 / 2.
FOVEA_INLINE Floats exp2_nonpositive(Floats x) {
  constexpr float kRounder = 0x1.8p23F + 127;  // adding it leaves the exponent of 2^n in the low bits
  const Floats shifted = x + kRounder, r = x - (shifted - kRounder);
  const Floats series = polynomial(r, 1.0F, 0.693146978F, 0.240222421F, 0.0555073374F, 0.00967151281F, 0.00132647272F);
  return x < -125.0F ? Floats{} : series * std::bit_cast<Floats>(std::bit_cast<Words>(shifted) << 23);
}

// The probability that a normal value is less than x, within 3e-7. The tail beyond |x| is 0.5 / (1 + e)^16, for a
// fitted polynomial e. The first squarings keep e apart from the 1, which would round it.
FOVEA_INLINE Floats normal_below(Floats x) {
  const auto size = std::bit_cast<Floats>(std::bit_cast<Words>(x) & 0x7fffffffU);
  const Floats e = size * polynomial(size, 0.0498681063F, 0.0211338768F, 0.00329898623F, 9.81651387e-6F, 6.69278172e-5F,
                                     -7.27635044e-8F, 6.21295309e-7F);
  const Floats doubled = e * (e + 2), fourth = doubled * (doubled + 2) + 1, eighth = fourth * fourth;
  const Floats tail = 0.5F / (eighth * eighth);
  return x < 0 ? tail : 1.0F - tail;
}

template <typename V>
FOVEA_INLINE V relu(V x) {
  return x < 0 ? V{} : x;
}
template <typename V>
FOVEA_INLINE V prelu(V x, V slope) {
  return x > 0 ? x : x * slope;
}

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

  // Finishes and stores kVectors vectors of each of some pixels, from `channel` on. The last vector has `last_count`
  // values. The pixels are stored last to first, so a missing one may repeat the start of one before it.
  // A GELU is left to the kernels that have room for it.
  template <int kVectors, bool kHasGelu = false, int kCount>
  FOVEA_INLINE void finish(Floats (&sums)[kCount], T* output, const int64_t* starts, int64_t channel,
                           int64_t last_count) const {
    const auto pixel = [&](int i) { return starts[i / kVectors] + channel; };
    const auto read = [&](const auto* from, int i) FOVEA_INLINE_LAMBDA {
      return load(from + i % kVectors * kLanes, i % kVectors == kVectors - 1 ? last_count : kLanes);
    };
    const auto for_all = [](const auto& body) FOVEA_INLINE_LAMBDA {
      FOVEA_UNROLL
      for (int i = kCount - 1; i >= 0; --i) body(i);
    };
    if (bias) for_all([&](int i) FOVEA_INLINE_LAMBDA { sums[i] += read(bias + channel, i); });
    if (residual) for_all([&](int i) FOVEA_INLINE_LAMBDA { sums[i] += read(residual + pixel(i), i); });
    if (activation == Activation::relu) for_all([&](int i) { sums[i] = relu(sums[i]); });
    if (slope) for_all([&](int i) FOVEA_INLINE_LAMBDA { sums[i] = prelu(sums[i], read(slope + channel, i)); });
    if (kHasGelu && activation == Activation::gelu)
      for_all([&](int i) FOVEA_INLINE_LAMBDA { sums[i] *= normal_below(sums[i]); });
    for_all([&](int i) FOVEA_INLINE_LAMBDA {
      store(output + pixel(i) + i % kVectors * kLanes, sums[i], i % kVectors == kVectors - 1 ? last_count : kLanes);
    });
  }
};

}  // namespace fovea::cpu
