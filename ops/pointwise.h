#pragma once

#include "fovea/tensor/primitive.h"

namespace fovea {

// A tensor, or a number that takes the type and device of the tensor beside it. Beside int32, a number that is not
// whole is float32.
struct Operand {
  Operand(Tensor value) : tensor(std::move(value)) {
    if (!tensor.defined()) fail("an undefined tensor was used in arithmetic");
  }
  Operand(double value) : number(value) {}

  Tensor tensor;
  double number = 0;
};

// These apply a function of the table in pointwise.cpp, by its name.
Tensor apply_unary(std::string_view name, const Tensor& x);
Tensor apply_binary(std::string_view name, const Operand& a, const Operand& b);
// A number is first rounded as the values that it is compared with were.
Tensor apply_comparison(std::string_view name, const Operand& a, const Operand& b);

// Operands broadcast as NumPy's do, and the result has the widest of their types; int32 counts as the narrowest.
// Where a function of int32 values need not be whole, as with `/`, `pow` and `exp`, its result is float32.
inline Tensor operator+(const Operand& a, const Operand& b) { return apply_binary("add", a, b); }
inline Tensor operator-(const Operand& a, const Operand& b) { return apply_binary("subtract", a, b); }
inline Tensor operator*(const Operand& a, const Operand& b) { return apply_binary("multiply", a, b); }
inline Tensor operator/(const Operand& a, const Operand& b) { return apply_binary("divide", a, b); }
inline Tensor operator-(const Tensor& x) { return apply_unary("negate", x); }
// floor(a / b), and what that leaves of `a`, which has the sign of `b`.
inline Tensor floor_divide(const Operand& a, const Operand& b) { return apply_binary("floor_divide", a, b); }
inline Tensor remainder(const Operand& a, const Operand& b) { return apply_binary("remainder", a, b); }
inline Tensor maximum(const Operand& a, const Operand& b) { return apply_binary("maximum", a, b); }
inline Tensor minimum(const Operand& a, const Operand& b) { return apply_binary("minimum", a, b); }
inline Tensor pow(const Operand& base, const Operand& exponent) { return apply_binary("pow", base, exponent); }
Tensor clamp(const Tensor& x, const Operand& low, const Operand& high);

// Conditions are 1 or 0 in the operands' type, and have no gradient.
inline Tensor operator<(const Operand& a, const Operand& b) { return apply_comparison("less", a, b); }
inline Tensor operator<=(const Operand& a, const Operand& b) { return apply_comparison("less_equal", a, b); }
inline Tensor operator>(const Operand& a, const Operand& b) { return b < a; }
inline Tensor operator>=(const Operand& a, const Operand& b) { return b <= a; }
inline Tensor equal(const Operand& a, const Operand& b) { return apply_comparison("equal", a, b); }
inline Tensor is_finite(const Tensor& x) { return apply_unary("is_finite", x); }
// The type is that of `chosen` and `otherwise` alone.
Tensor where(const Tensor& condition, const Operand& chosen, const Operand& otherwise);

inline Tensor abs(const Tensor& x) { return apply_unary("abs", x); }
inline Tensor floor(const Tensor& x) { return apply_unary("floor", x); }
inline Tensor square(const Tensor& x) { return x * x; }
inline Tensor sqrt(const Tensor& x) { return apply_unary("sqrt", x); }
inline Tensor rsqrt(const Tensor& x) { return apply_unary("rsqrt", x); }
inline Tensor exp(const Tensor& x) { return apply_unary("exp", x); }
inline Tensor log(const Tensor& x) { return apply_unary("log", x); }
inline Tensor log1p(const Tensor& x) { return apply_unary("log1p", x); }
inline Tensor sin(const Tensor& x) { return apply_unary("sin", x); }
inline Tensor cos(const Tensor& x) { return apply_unary("cos", x); }
inline Tensor tanh(const Tensor& x) { return apply_unary("tanh", x); }
inline Tensor erf(const Tensor& x) { return apply_unary("erf", x); }
inline Tensor sigmoid(const Tensor& x) { return apply_unary("sigmoid", x); }
// log(1 + exp(x)), without overflow.
inline Tensor softplus(const Tensor& x) { return apply_unary("softplus", x); }
inline Tensor relu(const Tensor& x) { return apply_unary("relu", x); }
// The result keeps the type of `x`.
Tensor prelu(const Tensor& x, const Tensor& slope);
inline Tensor leaky_relu(const Tensor& x, double negative_slope = 0.01) { return where(x > 0, x, x * negative_slope); }
inline Tensor silu(const Tensor& x) { return x * sigmoid(x); }
// The exact form, with erf.
inline Tensor gelu(const Tensor& x) { return apply_unary("gelu", x); }

// To an integer type, values are cut towards zero and must be in range.
Tensor cast(const Tensor& x, DType dtype);
// Casts to the type in which sums of `x` are kept.
inline Tensor widen(const Tensor& x) { return cast(x, accumulation_type(x.dtype())); }

Shape broadcast_shapes(const std::string& op, const Shape& a, const Shape& b);

// A function of up to three numbers.
struct ScalarFunction {
  const char* name;
  // A C++ expression in `a`, `b` and `c`, of the type `T`, from which kernels are generated.
  const char* formula;
  // Roughly in additions; fusion recomputes only cheap values.
  int cost;
  // Before they are summed over broadcast axes. Null for a function whose slope is zero.
  Tensors (*gradient)(const Backward&);
};

// The table in pointwise.cpp, whole and by name.
std::span<const ScalarFunction> scalar_functions();
const ScalarFunction& scalar_function(std::string_view name);

struct Pointwise final : Primitive {
  Pointwise(const ScalarFunction& applied, DType result) : function(&applied), dtype(result) {}
  std::string name() const override { return function->name; }
  std::optional<std::string> attributes() const override { return to_string(dtype); }
  Specs infer(const Specs& inputs) const override;
  Tensors gradient(const Backward& backward) const override;

  bool is(std::string_view other) const { return other == function->name; }

  const ScalarFunction* function;
  DType dtype;
};

}  // namespace fovea
