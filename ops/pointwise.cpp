#include "fovea/ops/pointwise.h"

#include <cmath>
#include <numbers>

#include "fovea/ops/checks.h"
#include "fovea/ops/creation.h"
#include "fovea/ops/reduce.h"

namespace fovea {
namespace {

DType wider(DType a, DType b) {
  if (a == b || b == DType::int32) return a;
  if (a == DType::int32) return b;
  return a == DType::float64 || b == DType::float64 ? DType::float64 : DType::float32;
}

bool keeps_integers_whole(std::string_view name) {
  constexpr std::string_view kNames[] = {"add",     "subtract", "multiply", "floor_divide", "remainder", "negate",
                                         "maximum", "minimum",  "less",     "less_equal",   "equal",     "where",
                                         "abs",     "floor",    "relu",     "cast"};
  return std::find(std::begin(kNames), std::end(kNames), name) != std::end(kNames);
}

Tensor pointwise(std::string_view name, DType dtype, const Tensors& inputs) {
  if (dtype == DType::int32 && !keeps_integers_whole(name)) dtype = DType::float32;
  return apply<Pointwise>(inputs, scalar_function(name), dtype);
}

// Whether the number would change if it took the type of `like`, an integer one.
bool needs_floating(double number, const Tensor& like) {
  return like.dtype() == DType::int32 && !(number == std::trunc(number) && number >= INT32_MIN && number <= INT32_MAX);
}

Tensor as_tensor(const Operand& operand, const Tensor& like) {
  if (operand.tensor.defined()) return operand.tensor;
  if (needs_floating(operand.number, like)) return full({{}, DType::float32, like.device()}, operand.number);
  return scalar_like(like, operand.number);
}

using B = const Backward&;

Tensors add_gradient(B b) { return {b.grad(), b.grad()}; }
Tensors multiply_gradient(B b) { return {b.grad() * b.inputs[1], b.grad() * b.inputs[0]}; }
Tensors subtract_gradient(B b) { return {b.grad(), -b.grad()}; }
Tensors divide_gradient(B b) { return {b.grad() / b.inputs[1], -b.grad() * b.output() / b.inputs[1]}; }
Tensors remainder_gradient(B b) { return {b.grad(), -b.grad() * floor_divide(b.inputs[0], b.inputs[1])}; }
Tensors where_gradient(B b) { return {{}, where(b.inputs[0], b.grad(), 0), where(b.inputs[0], 0, b.grad())}; }

// Where the two are equal, they share the gradient.
Tensors share_gradient(B b, const Tensor& first_wins) {
  const Tensor first = b.grad() * (first_wins + 0.5 * equal(b.inputs[0], b.inputs[1]));
  return {first, b.grad() - first};
}

Tensor normal_density(const Tensor& x) { return exp(-0.5 * x * x) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2); }

Tensors pow_gradient(B b) {
  const Tensor &base = b.inputs[0], &exponent = b.inputs[1];
  return {b.grad() * where(equal(exponent, 0), 0, exponent * pow(base, exponent - 1)),
          b.grad() * where(equal(base, 0), 0, b.output() * log(base))};
}

Tensors prelu_gradient(B b) {
  const Tensor positive = b.inputs[0] > 0;
  return {where(positive, b.grad(), b.grad() * b.inputs[1]), where(positive, 0, widen(b.grad()) * b.inputs[0])};
}

constexpr ScalarFunction kFunctions[] = {
    {"add", "a + b", 1, add_gradient},
    {"multiply", "a * b", 1, multiply_gradient},
    {"subtract", "a - b", 1, subtract_gradient},
    {"divide", "a / b", 3, divide_gradient},
    {"floor_divide", "floor(a / b)", 4, nullptr},
    {"remainder", "fmod(a, b) + (fmod(a, b) != T(0) && (a < T(0)) != (b < T(0)) ? b : T(0))", 30, remainder_gradient},
    {"cast", "a", 0, [](B b) { return Tensors{b.grad()}; }},
    {"negate", "-a", 1, [](B b) { return Tensors{-b.grad()}; }},
    {"maximum", "a > b || a != a ? a : b", 1, [](B b) { return share_gradient(b, b.inputs[0] > b.inputs[1]); }},
    {"minimum", "a < b || a != a ? a : b", 1, [](B b) { return share_gradient(b, b.inputs[0] < b.inputs[1]); }},
    {"pow", "pow(a, b)", 30, pow_gradient},
    {"less", "T(a < b)", 1, nullptr},
    {"less_equal", "T(a <= b)", 1, nullptr},
    {"equal", "T(a == b)", 1, nullptr},
    {"is_finite", "T(a - a == T(0))", 1, nullptr},
    {"where", "a != T(0) ? b : c", 1, where_gradient},
    {"abs", "fabs(a)", 1, [](B b) { return Tensors{b.grad() * ((b.inputs[0] > 0) - (b.inputs[0] < 0))}; }},
    {"floor", "floor(a)", 1, nullptr},
    {"sqrt", "sqrt(a)", 4, [](B b) { return Tensors{0.5 * b.grad() / b.output()}; }},
    {"rsqrt", "T(1) / sqrt(a)", 6, [](B b) { return Tensors{-0.5 * b.grad() * b.output() / b.inputs[0]}; }},
    {"exp", "exp(a)", 10, [](B b) { return Tensors{b.grad() * b.output()}; }},
    {"log", "log(a)", 12, [](B b) { return Tensors{b.grad() / b.inputs[0]}; }},
    {"log1p", "log1p(a)", 14, [](B b) { return Tensors{b.grad() / (1 + b.inputs[0])}; }},
    {"sin", "sin(a)", 14, [](B b) { return Tensors{b.grad() * cos(b.inputs[0])}; }},
    {"cos", "cos(a)", 14, [](B b) { return Tensors{-b.grad() * sin(b.inputs[0])}; }},
    {"tanh", "tanh(a)", 12, [](B b) { return Tensors{b.grad() * (1 - square(b.output()))}; }},
    {"erf", "erf(a)", 12,
     [](B b) { return Tensors{b.grad() * exp(-square(b.inputs[0])) * (2 * std::numbers::inv_sqrtpi)}; }},
    {"sigmoid", "T(1) / (T(1) + exp(-a))", 12, [](B b) { return Tensors{b.grad() * b.output() * (1 - b.output())}; }},
    {"softplus", "(a > T(0) ? a : T(0)) + log1p(exp(-fabs(a)))", 24,
     [](B b) { return Tensors{b.grad() * sigmoid(b.inputs[0])}; }},
    {"relu", "a < T(0) ? T(0) : a", 1, [](B b) { return Tensors{where(b.inputs[0] > 0, b.grad(), 0)}; }},
    {"prelu", "a > T(0) ? a : a * b", 1, prelu_gradient},
    {"gelu", "T(0.5) * a * (T(1) + erf(a * T(0.7071067811865476)))", 14,
     [](B b) { return Tensors{b.grad() * apply_unary("gelu_slope", b.inputs[0])}; }},
    {"gelu_slope",
     "T(0.5) * (T(1) + erf(a * T(0.7071067811865476))) + a * T(0.3989422804014327) * exp(T(-0.5) * a * a)", 24,
     [](B b) { return Tensors{b.grad() * normal_density(b.inputs[0]) * (2 - square(b.inputs[0]))}; }},
};

}  // namespace

std::span<const ScalarFunction> scalar_functions() { return kFunctions; }

const ScalarFunction& scalar_function(std::string_view name) {
  for (const ScalarFunction& function : kFunctions) {
    if (name[0] == function.name[0] && name == function.name) return function;
  }
  fail("there is no scalar function named {}", name);
}

Shape broadcast_shapes(const std::string& op, const Shape& a, const Shape& b) {
  Shape result = a.rank() > b.rank() ? a : b;
  for (int back = 1; back <= std::min(a.rank(), b.rank()); ++back) {
    if (a[-back] != b[-back] && a[-back] != 1 && b[-back] != 1) fail("{}: shapes {} and {} do not broadcast", op, a, b);
    result[-back] = a[-back] == 1 ? b[-back] : a[-back];
  }
  return result;
}

Specs Pointwise::infer(const Specs& inputs) const {
  Shape shape = inputs[0].shape;
  for (const TensorSpec& input : inputs) {
    if (!is("cast")) require_arithmetic(function->name, input);
    if (input.shape != shape) shape = broadcast_shapes(name(), shape, input.shape);
  }
  return {{shape, dtype, inputs[0].device}};
}

Tensors Pointwise::gradient(const Backward& backward) const {
  if (!function->gradient) return Tensors(backward.inputs.size());
  Tensors grads = function->gradient(backward);
  for (size_t i = 0; i < grads.size(); ++i) {
    const Tensor& input = backward.inputs[i];
    if (!grads[i].defined() || !backward.wanted[i] || grads[i].shape() == input.shape()) continue;
    grads[i] = sum_to(cast(grads[i], wider(grads[i].dtype(), input.dtype())), input.shape());
  }
  return grads;
}

Tensor apply_unary(std::string_view name, const Tensor& x) { return pointwise(name, x.dtype(), {x}); }

Tensor apply_binary(std::string_view name, const Operand& a, const Operand& b) {
  const Tensors inputs{as_tensor(a, b.tensor), as_tensor(b, a.tensor)};
  return pointwise(name, wider(inputs[0].dtype(), inputs[1].dtype()), inputs);
}

Tensor apply_comparison(std::string_view name, const Operand& a, const Operand& b) {
  const auto exact = [](const Operand& operand, const Tensor& like) {
    const bool is_rounded = !operand.tensor.defined() && is_floating(like.dtype());
    return is_rounded ? full(like.spec().with(Shape{}), operand.number) : as_tensor(operand, like);
  };
  return apply_binary(name, exact(a, b.tensor), exact(b, a.tensor));
}

Tensor clamp(const Tensor& x, const Operand& low, const Operand& high) {
  const Tensor raised = where(x < low, low, x);
  return where(raised > high, high, raised);
}

Tensor where(const Tensor& condition, const Operand& chosen, const Operand& otherwise) {
  const Tensor& like = chosen.tensor.defined()      ? chosen.tensor
                       : otherwise.tensor.defined() ? otherwise.tensor
                                                    : condition;
  const Tensors inputs{condition, as_tensor(chosen, like), as_tensor(otherwise, like)};
  return pointwise("where", wider(inputs[1].dtype(), inputs[2].dtype()), inputs);
}

Tensor prelu(const Tensor& x, const Tensor& slope) { return pointwise("prelu", x.dtype(), {x, slope}); }

Tensor cast(const Tensor& x, DType dtype) { return pointwise("cast", dtype, {x}); }

}  // namespace fovea
