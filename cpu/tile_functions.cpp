#include "fovea/cpu/tile_functions.h"

#include <Eigen/Core>
#include <cmath>
#include <map>
#include <numbers>
#include <unsupported/Eigen/SpecialFunctions>

#include "fovea/cpu/vector_math.h"

namespace fovea::cpu {
namespace {

template <typename T, typename Function>
[[gnu::flatten]] void apply_to_tile(void* result, const TileOperand* operands, int64_t vectors, NextTile upcoming) {
  using V = Vector<T>;
  const TileOperand a = operands[0], b = operands[1], c = operands[2];
  const auto apply = [&](int64_t offset, int64_t within) {
    const auto at = [&](const TileOperand& operand) {
      return load(reinterpret_cast<const T*>(operand.data + (within & operand.mask) + (offset & operand.mask)));
    };
    T* to = reinterpret_cast<T*>(static_cast<char*>(result) + within + offset);
    if (within % 64 == 0 && upcoming.step != 0) __builtin_prefetch(upcoming.data);
    upcoming.data += upcoming.step;
    if constexpr (std::is_invocable_v<Function, V>) {
      store(to, Function()(at(a)));
    } else if constexpr (std::is_invocable_v<Function, V, V>) {
      store(to, Function()(at(a), at(b)));
    } else {
      store(to, Function()(at(a), at(b), at(c)));
    }
  };
  // Two vectors share the loop's own instructions, which cost as much as a simple function does.
  const int64_t paired = vectors / 2 * 2 * kVectorBytes;
  for (int64_t offset = 0; offset < paired; offset += 2 * kVectorBytes) apply(offset, 0), apply(offset, kVectorBytes);
  if (vectors % 2 != 0) apply(paired, 0);
}

template <typename T>
struct Functions {
  using V = Vector<T>;
  using Array = Eigen::Array<T, kLanesOf<T>, 1>;
  static constexpr bool kIsFloat = std::is_same_v<T, float>;

  template <typename Function>
  static TileFunction of(Function /*function*/) {
    return apply_to_tile<T, Function>;
  }

  FOVEA_INLINE static Array array(V values) {
    Array copy;
    store(copy.data(), values);
    return copy;
  }
  FOVEA_INLINE static V vector(const Array& values) { return load(values.data()); }

  template <typename Function>
  FOVEA_INLINE static V each_lane(V values, const Function& function) {
    for (int lane = 0; lane < kLanesOf<T>; ++lane) values[lane] = function(values[lane], lane);
    return values;
  }

  FOVEA_INLINE static V truth(decltype(V{} < V{}) mask) { return mask ? splat(T{1}) : V{}; }
  FOVEA_INLINE static V absolute(V a) { return a <= 0 ? V{} - a : a; }

  // Eigen's own gives up the last bits for speed, and its exp stops short of zero.
  FOVEA_INLINE static V root(V a) {
#ifdef FOVEA_AVX512
    if constexpr (kIsFloat) return _mm512_sqrt_ps(a);
#elif defined(__AVX2__)
    if constexpr (kIsFloat) return _mm256_sqrt_ps(a);
#endif
    return each_lane(a, [](T x, int) { return std::sqrt(x); });
  }
  FOVEA_INLINE static V exponential(V a) { return a < (kIsFloat ? T{-88} : T{-709}) ? V{} : vector(array(a).exp()); }

  // With the sign of `b`, where fmod's has that of `a`.
  FOVEA_INLINE static V remainder(V a, V b) {
    const V rest = each_lane(a, [&](T x, int lane) { return std::fmod(x, b[lane]); });
    return ((rest != 0) & ((a < 0) != (b < 0))) ? rest + b : rest;
  }

  // Eigen takes subnormal numbers for the smallest normal one.
  FOVEA_INLINE static V logarithm(V a) {
    const auto is_tiny = a < std::numeric_limits<T>::min();
    return vector(array(is_tiny ? a * T{0x1p60} : a).log()) - (is_tiny ? splat(60 * std::numbers::ln2_v<T>) : V{});
  }

  FOVEA_INLINE static V below(V a) {
    if constexpr (kIsFloat) return normal_below(a);
    return each_lane(a, [](T x, int) { return std::erfc(-x / std::numbers::sqrt2) / 2; });
  }
  FOVEA_INLINE static V bell(V a) {
    if constexpr (kIsFloat) return exp2_nonpositive(-0.5F * std::numbers::log2e_v<float> * a * a);
    return exponential(T{-0.5} * a * a);
  }

  // GCC 12 drops a conversion to float and back when it vectorises the pair.
  static T to_float32(T x) {
    const volatile auto narrow = static_cast<float>(x);
    return narrow;
  }

  static TileFunction rounding_to(DType dtype) {
    if (dtype == DType::float32) return of([](V a) { return each_lane(a, [](T x, int) { return to_float32(x); }); });
    if (dtype != DType::bfloat16) return of([](V a) { return each_lane(a, [](T x, int) { return std::trunc(x); }); });
    return of([](V a) {
      if constexpr (kIsFloat) return from_bfloat16(to_bfloat16(a));
      return each_lane(a, [](T x, int) { return float(BFloat16(float(x))); });
    });
  }

  static TileFunction named(std::string_view name) {
    // NOLINTBEGIN(misc-redundant-expression): comparing a value with itself finds NaN
    static const std::map<std::string_view, TileFunction> table{
        {"add", of([](V a, V b) { return a + b; })},
        {"subtract", of([](V a, V b) { return a - b; })},
        {"multiply", of([](V a, V b) { return a * b; })},
        {"multiply_add", of([](V a, V b, V c) { return a * b + c; })},
        {"subtract_product", of([](V a, V b, V c) { return c - a * b; })},
        {"scale_difference", of([](V a, V b, V c) { return (a - b) * c; })},
        {"keep_if_less", of([](V a, V b, V c) { return a < b ? c : V{}; })},
        {"divide", of([](V a, V b) { return a / b; })},
        {"floor_divide", of([](V a, V b) { return vector(array(a / b).floor()); })},
        {"remainder", of([](V a, V b) { return remainder(a, b); })},
        {"negate", of([](V a) { return -a; })},
        {"maximum", of([](V a, V b) { return larger(a, b); })},
        {"minimum", of([](V a, V b) { return -larger(-a, -b); })},
        {"pow", of([](V a, V b) { return each_lane(a, [&](T x, int lane) { return std::pow(x, b[lane]); }); })},
        {"less", of([](V a, V b) { return truth(a < b); })},
        {"less_equal", of([](V a, V b) { return truth(a <= b); })},
        {"equal", of([](V a, V b) { return truth(a == b); })},
        {"is_finite", of([](V a) { return truth(a - a == 0); })},
        {"where", of([](V a, V b, V c) { return a != 0 ? b : c; })},
        {"abs", of([](V a) { return absolute(a); })},
        {"floor", of([](V a) { return vector(array(a).floor()); })},
        {"sqrt", of([](V a) { return root(a); })},
        {"rsqrt", of([](V a) { return T{1} / root(a); })},
        {"exp", of([](V a) { return exponential(a); })},
        {"log", of([](V a) { return logarithm(a); })},
        {"log1p", of([](V a) { return vector(array(a).log1p()); })},
        {"sin", of([](V a) { return vector(array(a).sin()); })},
        {"cos", of([](V a) { return vector(array(a).cos()); })},
        {"tanh", of([](V a) { return a != a ? a : vector(array(a).tanh()); })},
        {"erf", of([](V a) { return a != a ? a : vector(array(a).erf()); })},
        {"sigmoid", of([](V a) { return T{1} / (T{1} + exponential(-a)); })},
        {"softplus", of([](V a) { return larger(a, V{}) + vector(array(exponential(-absolute(a))).log1p()); })},
        {"relu", of([](V a) { return relu(a); })},
        {"prelu", of([](V a, V b) { return prelu(a, b); })},
        {"gelu", of([](V a) { return a * below(a); })},
        {"gelu_slope",
         of([](V a) { return below(a) + a * bell(a) * T(std::numbers::inv_sqrtpi / std::numbers::sqrt2); })},
    };
    // NOLINTEND(misc-redundant-expression)
    const auto entry = table.find(name);
    if (entry == table.end()) fail("the CPU has no scalar function named {}", name);
    return entry->second;
  }
};

}  // namespace

TileFunction tile_function(std::string_view name, DType dtype, DType compute_type) {
  const auto find = [&]<typename T>(T) {
    return name == "cast" ? Functions<T>::rounding_to(dtype) : Functions<T>::named(name);
  };
  return compute_type == DType::float64 ? find(double{}) : find(float{});
}

}  // namespace fovea::cpu
