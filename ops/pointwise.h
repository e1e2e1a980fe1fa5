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

// Operands broadcast as NumPy's do, and the result has the widest of their types; int32 counts as the narrowest.
// Where a function of int32 values need not be whole, as with `/`, `pow` and `exp`, its result is float32.
Tensor operator+(const Operand& a, const Operand& b);
Tensor operator-(const Operand& a, const Operand& b);
Tensor operator*(const Operand& a, const Operand& b);
Tensor operator/(const Operand& a, const Operand& b);
Tensor operator-(const Tensor& x);
// floor(a / b), and what that leaves of `a`, which has the sign of `b`.
Tensor floor_divide(const Operand& a, const Operand& b);
Tensor remainder(const Operand& a, const Operand& b);
Tensor maximum(const Operand& a, const Operand& b);
Tensor minimum(const Operand& a, const Operand& b);
Tensor pow(const Operand& base, const Operand& exponent);
Tensor clamp(const Tensor& x, const Operand& low, const Operand& high);

// Conditions are 1 or 0 in the operands' type, and have no gradient.
Tensor operator<(const Operand& a, const Operand& b);
Tensor operator<=(const Operand& a, const Operand& b);
Tensor operator>(const Operand& a, const Operand& b);
Tensor operator>=(const Operand& a, const Operand& b);
Tensor equal(const Operand& a, const Operand& b);
Tensor is_finite(const Tensor& x);
// The type is that of `chosen` and `otherwise` alone.
Tensor where(const Tensor& condition, const Operand& chosen, const Operand& otherwise);

Tensor abs(const Tensor& x);
Tensor floor(const Tensor& x);
Tensor square(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor rsqrt(const Tensor& x);
Tensor exp(const Tensor& x);
Tensor log(const Tensor& x);
Tensor log1p(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor erf(const Tensor& x);
Tensor sigmoid(const Tensor& x);
// log(1 + exp(x)), without overflow.
Tensor softplus(const Tensor& x);
Tensor relu(const Tensor& x);
// The result keeps the type of `x`.
Tensor prelu(const Tensor& x, const Tensor& slope);
Tensor leaky_relu(const Tensor& x, double negative_slope = 0.01);
// x * sigmoid(x).
Tensor silu(const Tensor& x);
// The exact form, with erf.
Tensor gelu(const Tensor& x);

// To an integer type, values are cut towards zero and must be in range.
Tensor cast(const Tensor& x, DType dtype);
// Casts to the type in which sums of `x` are kept.
Tensor widen(const Tensor& x);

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
  std::optional<std::string> attributes() const override;
  Specs infer(const Specs& inputs) const override;
  Tensors gradient(const Backward& backward) const override;

  bool is(std::string_view other) const { return other == function->name; }

  const ScalarFunction* function;
  DType dtype;
};

}  // namespace fovea
