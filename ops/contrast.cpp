#include "fovea/ops/contrast.h"

#include <cmath>

#include "fovea/ops/checks.h"
#include "fovea/ops/ops.h"

namespace fovea {
namespace {

// A depthwise 3x3 convolution with zeros between the taps along `axis`.
struct Edges {
  Edges(const Tensor& x, const Tensor& taps, int across) : axis(across) {
    const Tensors sides = split(taps, axis, 2);
    kernel = concat({sides[0], zeros_like(sides[0]), sides[1]}, axis);
    geometry = ConvGeometry::of(x.shape(), kernel.shape(), {.padding = 1, .groups = static_cast<int>(x.size(3))});
    response = widen(conv2d(x, kernel, geometry));
  }

  // Adds to the gradient of x, and gives that of the taps.
  Tensor pass_back(const Tensor& x, const Tensor& response_grad, Tensor& x_grad) const {
    const Tensor g = cast(response_grad, x.dtype());
    const Tensors thirds = split(apply<ConvolutionWeightGrad>({x, g}, geometry, kernel.dtype()), axis, 3);
    x_grad = apply<ConvolutionInputGrad>({g, kernel, x_grad}, geometry, Epilogue{.residual = true});
    return concat({thirds[0], thirds[2]}, axis);
  }

  int axis;
  Tensor kernel, response;
  ConvGeometry geometry;
};

Tensor dot(const Tensor& a, const Tensor& b) { return sum(widen(a) * b, {3}, KeepAxes::yes); }

// The values of the forward pass, which the gradient needs too.
struct Likeness {
  explicit Likeness(const Tensors& inputs)
      : x(inputs[0]),
        sideways(x, inputs[1], 2),
        upright(x, inputs[2], 1),
        around(square(sideways.response) + square(upright.response)),
        x_squared(dot(x, x)),
        around_squared(dot(around, around)),
        product(dot(x, around)),
        scale(rsqrt(x_squared * around_squared + ContrastOperator::kEpsilon)),
        cosine(product * scale),
        weight(cast(1 - cosine, x.dtype())) {}

  Tensor x;
  Edges sideways, upright;
  Tensor around, x_squared, around_squared, product, scale, cosine, weight;
};

}  // namespace

Specs ContrastOperator::infer(const Specs& inputs) const {
  const TensorSpec& x = inputs[0];
  require_floating(name(), x);
  if (x.shape.rank() != 4 || x.shape.with(0, 1).count() == 0) {
    fail("{}: input {} is not [batch, height, width, channels] with pixels and channels", name(), x.shape);
  }
  for (const int input : {1, 2}) {
    const DType dtype = inputs[input].dtype == x.dtype ? x.dtype : accumulation_type(x.dtype);
    const Shape shape = Shape{x.shape[3], 3, 3, 1}.with(3 - input, 2);
    require_spec(name(), input == 1 ? "x_taps" : "y_taps", inputs[input], x.with(shape).with(dtype));
  }
  return {x};
}

Tensors ContrastOperator::gradient(const Backward& backward) const {
  return apply_all(std::make_shared<ContrastOperatorGrad>(), chained(backward.inputs, backward.output_grads));
}

Tensors ContrastOperator::definition(const Tensors& inputs) const { return {inputs[0] * Likeness(inputs).weight}; }

Tensor ContrastOperator::without_overflow(const Tensors& inputs) {
  constexpr double kSmallest = 0x1p-14;  // float16's smallest normal number
  const auto largest = [](const Tensor& sizes) { return maximum(amax(sizes, {3}, KeepAxes::yes), kSmallest); };
  const Tensor& x = inputs[0];
  const Tensor gx = Edges(x, inputs[1], 2).response, gy = Edges(x, inputs[2], 1).response;
  // Scaling a pixel's vectors does not change their cosine.
  const Tensor x_scale = largest(abs(x)), g_scale = largest(maximum(abs(gx), abs(gy)));
  const Tensor own = x / x_scale, around = square(gx / g_scale) + square(gy / g_scale);
  const Tensor lengths = maximum(sqrt(dot(own, own)) * sqrt(dot(around, around)), kSmallest);
  // Epsilon shrinks the cosine by t / sqrt(t^2 + 1), where t is the product of the true lengths over sqrt(epsilon).
  const Tensor log_t = log(lengths) + log(x_scale) + 2 * log(g_scale) - std::log(kEpsilon) / 2;
  const Tensor shrinking = exp(minimum(log_t, 0)) / sqrt(1 + exp(-2 * abs(log_t)));
  return cast(x * (1 - dot(own, around) / lengths * shrinking), x.dtype());
}

Tensors ContrastOperatorGrad::definition(const Tensors& inputs) const {
  const Likeness forward(inputs);
  const Tensor &x = inputs[0], &g = inputs[3];
  // Minus the gradient of `product`; then twice that of the squared lengths' product.
  const Tensor pull = dot(g, x) * forward.scale, stretch = pull * forward.cosine * forward.scale;
  const Tensor twice_around_grad = 2 * (stretch * forward.x_squared * forward.around - pull * x);
  Tensor x_grad =
      cast(widen(g) * forward.weight - pull * forward.around + stretch * forward.around_squared * x, x.dtype());
  const Tensor sideways_grad = twice_around_grad * forward.sideways.response;
  const Tensor upright_grad = twice_around_grad * forward.upright.response;
  const Tensor x_taps_grad = forward.sideways.pass_back(x, sideways_grad, x_grad);
  const Tensor y_taps_grad = forward.upright.pass_back(x, upright_grad, x_grad);
  return {x_grad, x_taps_grad, y_taps_grad};
}

Tensor contrast_operator(const Tensor& x, const Tensor& x_taps, const Tensor& y_taps) {
  return apply<ContrastOperator>({x, x_taps, y_taps});
}

}  // namespace fovea
