#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <type_traits>

#include "fovea/base/error.h"

namespace fovea {

// int32 is for indices and random keys. uint8 is for pixels: it can be stored, viewed and cast, but has no arithmetic.
enum class DType : uint8_t { float32, bfloat16, float64, uint8, int32 };

// The upper half of a float32, rounded to nearest even.
struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;
  explicit BFloat16(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    const bool is_nan = (wide & 0x7fffffffU) > 0x7f800000U;
    bits = static_cast<uint16_t>(is_nan ? 0x7fc0U : (wide + 0x7fffU + ((wide >> 16) & 1)) >> 16);
  }
  operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

// Calls `function` with a value of the C++ type that stores `dtype`.
template <typename Function>
decltype(auto) visit_dtype(DType dtype, Function&& function) {
  switch (dtype) {
    case DType::bfloat16: return function(BFloat16{});
    case DType::float64: return function(double{});
    case DType::uint8: return function(uint8_t{});
    case DType::int32: return function(int32_t{});
    default: return function(float{});
  }
}

template <typename T>
constexpr bool kIsElement = std::is_same_v<T, float> || std::is_same_v<T, BFloat16> || std::is_same_v<T, double> ||
                            std::is_same_v<T, uint8_t> || std::is_same_v<T, int32_t>;

template <typename T>
constexpr DType dtype_of() {
  static_assert(kIsElement<T>);
  if constexpr (std::is_same_v<T, BFloat16>) return DType::bfloat16;
  if constexpr (std::is_same_v<T, double>) return DType::float64;
  if constexpr (std::is_same_v<T, uint8_t>) return DType::uint8;
  if constexpr (std::is_same_v<T, int32_t>) return DType::int32;
  return DType::float32;
}

inline size_t size_of(DType dtype) {
  return visit_dtype(dtype, [](auto value) { return sizeof value; });
}
inline bool is_floating(DType dtype) { return dtype != DType::uint8 && dtype != DType::int32; }

// The type in which sums, statistics and losses of `dtype` values are kept.
inline DType accumulation_type(DType dtype) { return dtype == DType::float64 ? dtype : DType::float32; }

std::string to_string(DType dtype);

}  // namespace fovea

template <>
struct fmt::formatter<fovea::DType> : fovea::ToStringFormatter {};
