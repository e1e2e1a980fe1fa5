#pragma once

// The processor's widest vector, as the compilers' generic vector type. Only partial loads and stores and the bfloat16
// instructions name an instruction set; everything else builds for any processor.

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "fovea/tensor/dtype.h"

#define FOVEA_INLINE [[gnu::always_inline]] inline
#define FOVEA_INLINE_LAMBDA __attribute__((always_inline))
#define FOVEA_UNROLL _Pragma("GCC unroll 512")

#if defined(__AVX512F__) && defined(__AVX512BW__) && defined(__AVX512VL__)
#define FOVEA_AVX512
#endif

namespace fovea::cpu {

#ifdef FOVEA_AVX512
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

#ifdef __AVX512BF16__
constexpr bool kHasBFloat16Products = true;
#else
constexpr bool kHasBFloat16Products = false;
#endif

constexpr int kLanes = kVectorBytes / 4;
using Floats [[gnu::vector_size(kVectorBytes)]] = float;
using Doubles [[gnu::vector_size(kVectorBytes)]] = double;
using Words [[gnu::vector_size(kVectorBytes)]] = uint32_t;
using HalfWords [[gnu::vector_size(kVectorBytes / 2)]] = uint16_t;

// The type that values stored as T are computed in, and a vector of it.
template <typename T>
using Wide = std::conditional_t<std::is_same_v<T, double>, double, float>;
template <typename T>
using Vector = std::conditional_t<std::is_same_v<T, double>, Doubles, Floats>;
template <typename T>
constexpr int kLanesOf = kVectorBytes / sizeof(Wide<T>);

FOVEA_INLINE Floats splat(float value) { return value - Floats{}; }
FOVEA_INLINE Doubles splat(double value) { return value - Doubles{}; }

// For bfloat16, each lane of the factors holds two values.
template <typename T = float>
FOVEA_INLINE Floats multiply_add(Floats sum, Floats left, Floats right) {
#ifdef __AVX512BF16__
  if constexpr (std::is_same_v<T, BFloat16>) return _mm512_dpbf16_ps(sum, (__m512bh)left, (__m512bh)right);
#endif
#if defined(__FMA__) && defined(__AVX2__)
  // The compiler would sometimes overwrite a factor and not the sum, and then run out of registers.
  asm("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(left), "v"(right));
  return sum;
#else
  return sum + left * right;
#endif
}

// True in the first `count` lanes.
template <typename V>
FOVEA_INLINE auto first_lanes(int64_t count) {
  using Mask = decltype(V{} < V{});
  Mask indices{};
  FOVEA_UNROLL
  for (size_t lane = 0; lane < sizeof(V) / sizeof(V{}[0]); ++lane) indices[lane] = lane;
  return indices < Mask{} + static_cast<int>(std::min<int64_t>(count, kLanes));
}

// The first `count` lanes, of `kLaneBytes` each; the others are zero.
template <typename V, int kLaneBytes>
FOVEA_INLINE V load_lanes(const void* from, int64_t count) {
  V lanes{};
  if (count >= static_cast<int64_t>(sizeof(V) / kLaneBytes)) [[likely]] {
    std::memcpy(&lanes, from, sizeof(V));
    return lanes;
  }
#ifdef FOVEA_AVX512
  const uint32_t mask = (1U << (count * kLaneBytes / 2)) - 1;
  if constexpr (sizeof(V) == 64) return std::bit_cast<V>(_mm512_maskz_loadu_epi16(mask, from));
  if constexpr (sizeof(V) == 32) return std::bit_cast<V>(_mm256_maskz_loadu_epi16(mask, from));
#else
#ifdef __AVX2__
  if constexpr (kLaneBytes == 4) return (V)_mm256_maskload_ps((const float*)from, (__m256i)first_lanes<Floats>(count));
#endif
  V part{};
  std::memcpy(&part, from, count * kLaneBytes);
  return part;
#endif
}

template <int kLaneBytes, typename V>
FOVEA_INLINE void store_lanes(void* to, V lanes, int64_t count) {
  if (count >= static_cast<int64_t>(sizeof(V) / kLaneBytes)) [[likely]] {
    std::memcpy(to, &lanes, sizeof(V));
    return;
  }
#ifdef FOVEA_AVX512
  const uint32_t mask = (1U << (count * kLaneBytes / 2)) - 1;
  if constexpr (sizeof(V) == 64) _mm512_mask_storeu_epi16(to, mask, std::bit_cast<__m512i>(lanes));
  if constexpr (sizeof(V) == 32) _mm256_mask_storeu_epi16(to, mask, std::bit_cast<__m256i>(lanes));
#else
#ifdef __AVX2__
  if constexpr (kLaneBytes == 4)
    return _mm256_maskstore_ps((float*)to, (__m256i)first_lanes<Floats>(count), (__m256)lanes);
#endif
  const V part = lanes;
  std::memcpy(to, &part, count * kLaneBytes);
#endif
}

FOVEA_INLINE Words widen_bits(HalfWords halves) {
#ifdef FOVEA_AVX512
  return std::bit_cast<Words>(_mm512_cvtepu16_epi32(std::bit_cast<__m256i>(halves)));
#elif defined(__AVX2__)
  return std::bit_cast<Words>(_mm256_cvtepu16_epi32(std::bit_cast<__m128i>(halves)));
#else
  return __builtin_convertvector(halves, Words);
#endif
}

FOVEA_INLINE HalfWords to_bfloat16(Floats values) {
#ifdef __AVX512BF16__
  return std::bit_cast<HalfWords>(_mm512_cvtneps_pbh(values));
#else
  const auto bits = std::bit_cast<Words>(values);
  const Words rounded = (bits + 0x7fffU + ((bits >> 16) & 1)) >> 16;
  return __builtin_convertvector((bits & 0x7fffffffU) > 0x7f800000U ? Words{} + 0x7fc0U : rounded, HalfWords);
#endif
}
FOVEA_INLINE Floats from_bfloat16(HalfWords halves) { return std::bit_cast<Floats>(widen_bits(halves) << 16); }

// Words of two bfloat16 each.
FOVEA_INLINE Words pair_up(Floats low, Floats high) {
#ifdef __AVX512BF16__
  using Halves [[gnu::vector_size(kVectorBytes)]] = uint16_t;
  const auto both = std::bit_cast<Halves>(_mm512_cvtne2ps_pbh(high, low));
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
    return std::bit_cast<Words>(__builtin_shufflevector(both, both, (kLane / 2 + kLane % 2 * kLanes)...));
  }
  (std::make_integer_sequence<int, 2 * kLanes>{});
#else
  return widen_bits(to_bfloat16(low)) | widen_bits(to_bfloat16(high)) << 16;
#endif
}

// A vector's worth, or `count` values if that is less.
template <typename T>
FOVEA_INLINE Vector<T> load(const T* from, int64_t count = kLanes) {
  if constexpr (std::is_same_v<T, BFloat16>) {
    return from_bfloat16(load_lanes<HalfWords, 2>(from, count));
  } else {
    return load_lanes<Vector<T>, sizeof(T)>(from, count);
  }
}

template <typename T>
FOVEA_INLINE void store(T* to, Vector<T> values, int64_t count = kLanes) {
  if constexpr (std::is_same_v<T, BFloat16>) {
    store_lanes<2>(to, to_bfloat16(values), count);
  } else {
    store_lanes<sizeof(T)>(to, values, count);
  }
}

// Calls `body(first, count)` for each vector of `size` values. For whole vectors `count` is a constant, so that
// partial loads and stores cost nothing there.
template <typename T = float, typename Body>
FOVEA_INLINE void for_vectors(int64_t size, const Body& body) {
  int64_t first = 0;
  for (; first + kLanesOf<T> <= size; first += kLanesOf<T>) body(first, std::integral_constant<int, kLanesOf<T>>{});
  if (first < size) body(first, size - first);
}

template <typename From, typename To>
FOVEA_INLINE void convert(const From* from, To* to, int64_t size) {
  for_vectors<To>(size, [&](int64_t i, auto count) { store(to + i, load(from + i, count), count); });
}

// Combines all lanes, pairwise.
template <typename V, typename Combine, int kHalf = sizeof(V) / sizeof(V{}[0]) / 2>
FOVEA_INLINE auto fold_lanes(V values, const Combine& combine) {
  if constexpr (kHalf == 0) {
    return values[0];
  } else {
    const V partners = [&]<size_t... kLane>(std::index_sequence<kLane...>) {
      return __builtin_shufflevector(values, values, (kLane ^ kHalf)...);
    }
    (std::make_index_sequence<sizeof(V) / sizeof(V{}[0])>{});
    return fold_lanes<V, Combine, kHalf / 2>(combine(values, partners), combine);
  }
}

template <typename V>
FOVEA_INLINE auto sum_lanes(V values) {
  return fold_lanes(values, [](V a, V b) { return a + b; });
}

// NaN wins.
template <typename V>
FOVEA_INLINE V larger(V a, V b) {
  return ((a > b) | (a != a)) ? a : b;  // NOLINT(misc-redundant-expression)
}

// Calls `function` with a value of the C++ type that stores `dtype`, which is a floating one.
template <typename Function>
auto visit_floating(DType dtype, const Function& function) {
  return dtype == DType::float32    ? function(float{})
         : dtype == DType::bfloat16 ? function(BFloat16{})
                                    : function(double{});
}

// The same for kernels that leave float64 to definitions or to Eigen.
template <typename Function>
auto visit_narrow(DType dtype, const Function& function) {
  return dtype == DType::float32 ? function(float{}) : function(BFloat16{});
}

}  // namespace fovea::cpu
