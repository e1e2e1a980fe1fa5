#pragma once

// NVRTC compiles these files with every function on the device, and with no standard headers.
// A kernel is a function template whose parameter P holds its sizes and types; see Specialization in work.h.
// One that is launched by `on_threads` is also given its thread's index, which `take` splits into coordinates in place.

#include "instructions.cuh"

constexpr int kBlockThreads = 256;
constexpr unsigned kWholeWarp = 0xffffffffU;

using Byte = unsigned char;

struct BFloat16 {
  BFloat16() = default;
  explicit BFloat16(float value) : bits(static_cast<unsigned short>(pack_bfloat16(value, 0))) {}
  operator float() const { return __uint_as_float(unsigned{bits} << 16); }

  unsigned short bits;
};

template <typename T>
constexpr bool kIsBFloat16 = false;
template <>
inline constexpr bool kIsBFloat16<BFloat16> = true;

// A step's inputs, its outputs from P::kOutput on, then its scratch memory and its table.
template <int kCount>
struct Addresses {
  void* at[kCount];
};
using Operands = void* const*;

template <typename T>
__forceinline__ T* operand(Operands operands, int position) {
  return static_cast<T*>(operands[position]);
}

template <typename T>
constexpr T smaller(T a, T b) {
  return a < b ? a : b;
}

__forceinline__ float negative_infinity() { return __uint_as_float(0xff800000U); }

template <typename P>
__forceinline__ typename P::Index thread_index() {
  return static_cast<typename P::Index>(blockIdx.x) * kBlockThreads + static_cast<int>(threadIdx.x);
}

// Splits an index into coordinates, the fastest first.
template <typename Index>
__forceinline__ Index take(Index& index, decltype(Index()) size) {
  const Index rest = index / size, coordinate = index - rest * size;
  index = rest;
  return coordinate;
}

template <typename T, int kCount>
struct alignas(sizeof(T) * kCount < 16 ? sizeof(T) * kCount : 16) Pack {
  T at[kCount];
};

// These move neighbouring elements, aligned as a whole, in accesses of up to 16 bytes, and convert them.
// What is not `present` reads as zeros; that needs no branch, so the load still overlaps with those around it.
template <typename T, int kCount, typename Stored>
__forceinline__ void load(T (&values)[kCount], const Stored* source, bool present = true) {
  if constexpr (kIsBFloat16<Stored> && kCount > 1) {
    Pack<unsigned, kCount / 2> pairs = {};
    if (present) pairs = *aligned_as<decltype(pairs)>(source);
#pragma unroll
    for (int i = 0; i < kCount / 2; ++i) {
      values[2 * i] = __uint_as_float(pairs.at[i] << 16);
      values[2 * i + 1] = __uint_as_float(pairs.at[i] & 0xffff0000U);
    }
  } else {
    Pack<Stored, kCount> pack = {};
    if (present) pack = *aligned_as<decltype(pack)>(source);
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = static_cast<T>(pack.at[i]);
  }
}

// Elements kStride apart, in a row that starts at a multiple of kAlignment.
template <auto kStride, int kAlignment, typename T, int kCount, typename Stored>
__forceinline__ void gather(T (&values)[kCount], const Stored* source) {
  if constexpr (kStride == 1 && kAlignment >= kCount) {
    load(values, source);
  } else {
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = static_cast<T>(source[i * kStride]);
  }
}

template <typename T, int kCount, typename Stored>
__forceinline__ void store(Stored* target, const T (&values)[kCount]) {
  if constexpr (kIsBFloat16<Stored> && kCount > 1) {
    Pack<unsigned, kCount / 2> pairs;
#pragma unroll
    for (int i = 0; i < kCount / 2; ++i) pairs.at[i] = pack_bfloat16(values[2 * i], values[2 * i + 1]);
    *aligned_as<decltype(pairs)>(target) = pairs;
  } else {
    Pack<Stored, kCount> pack;
#pragma unroll
    for (int i = 0; i < kCount; ++i) pack.at[i] = static_cast<Stored>(values[i]);
    *aligned_as<decltype(pack)>(target) = pack;
  }
}

// The sum over each aligned run of kLanes lanes, in all of them. The whole warp must call it.
template <int kLanes>
__forceinline__ float sum_lanes(float value) {
#pragma unroll
  for (int distance = 1; distance < kLanes; distance *= 2) value += __shfl_xor_sync(kWholeWarp, value, distance);
  return value;
}
