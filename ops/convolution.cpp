#include "fovea/ops/convolution.h"

#include "fovea/ops/checks.h"
#include "fovea/ops/ops.h"

namespace fovea {
namespace {

std::string to_text(HeightWidth setting) {
  return setting.is_square() ? std::to_string(setting.height) : fmt::format("{}x{}", setting.height, setting.width);
}

// The pixels from the first tap of a kernel to its last, along axis 1 or 2.
int64_t kernel_span(const Shape& weight, const ConvOptions& options, int axis) {
  return options.dilation.along(axis) * (weight[axis] - 1) + 1;
}

void check_settings(const char* op, const Shape& input, const Shape& weight, ConvOptions options) {
  if (input.rank() != 4) fail("{}: input {} is not [batch, height, width, channels]", op, input);
  if (weight.rank() != 4 || weight.count() == 0) fail("{}: weight {} needs four axes, none empty", op, weight);
  const auto least = [](HeightWidth setting) { return std::min(setting.height, setting.width); };
  if (least(options.stride) < 1 || least(options.dilation) < 1 || options.groups < 1 || least(options.padding) < 0) {
    fail("{}: stride {}, dilation {} and groups {} must be positive, and padding {} not negative", op,
         to_text(options.stride), to_text(options.dilation), options.groups, to_text(options.padding));
  }
  if (weight[0] % options.groups != 0) fail("{}: weight {} does not divide into {} groups", op, weight, options.groups);
}

Tensor convolve(bool transposed, const ConvGeometry& geometry, const Tensor& x, const Tensor& weight,
                const Tensor& bias = {}) {
  Tensors inputs{x, weight};
  if (bias.defined()) inputs.push_back(bias.dtype() == DType::bfloat16 ? widen(bias) : bias);
  return apply_one(make_convolution(transposed, geometry, {.bias = bias.defined()}), inputs);
}

}  // namespace

ConvGeometry ConvGeometry::of(const Shape& input, const Shape& weight, ConvOptions options) {
  check_settings("conv2d", input, weight, options);
  if (input[3] != weight[3] * options.groups) {
    fail("conv2d: input {} has {} channels, but weight {} in {} groups expects {}{}", input, input[3], weight,
         options.groups, weight[3] * options.groups, layout_hint(input, weight[3] * options.groups));
  }
  const auto output_size = [&](int axis) {
    const int64_t room = input[axis] + 2 * options.padding.along(axis) - kernel_span(weight, options, axis);
    if (room < 0) {
      fail("conv2d: weight {} does not fit into input {} padded by {}", weight, input, to_text(options.padding));
    }
    return room / options.stride.along(axis) + 1;
  };
  return {options,        input[0],       input[1],  input[2],  input[3],
          output_size(1), output_size(2), weight[0], weight[1], weight[2]};
}

std::string to_string(const ConvGeometry& geometry) {
  std::string text = to_string(geometry.input_shape()) + " * " + to_string(geometry.weight_shape());
  if (geometry.stride != 1) text += " stride " + to_text(geometry.stride);
  if (geometry.padding != 0) text += " padding " + to_text(geometry.padding);
  if (geometry.dilation != 1) text += " dilation " + to_text(geometry.dilation);
  if (geometry.groups != 1) text += fmt::format(" groups {}", geometry.groups);
  return text;
}

std::optional<std::string> ImageConvolution::attributes() const {
  static constexpr std::array kActivations{"", " relu", " prelu", " gelu"};
  return to_string(geometry) + (epilogue.bias ? " bias" : "") + (epilogue.residual ? " residual" : "") +
         kActivations[static_cast<size_t>(epilogue.activation)];
}

Specs ImageConvolution::infer(const Specs& inputs) const {
  const TensorSpec &image = inputs[0], &weight = inputs[1];
  require_floating(name(), image);
  if (weight.dtype != image.dtype && weight.dtype != accumulation_type(image.dtype)) {
    fail("{}: input {} and weight {} differ in type", name(), image, weight);
  }
  const TensorSpec output = image.with(transposed() ? geometry.input_shape() : geometry.output_shape());
  if (epilogue.bias) require_spec(name(), "the bias", inputs[2], per_channel(output));
  return {output};
}

Tensors ImageConvolution::gradient(const Backward& backward) const {
  if (!epilogue.is_at_most_bias()) return {};
  const Tensor &image = backward.inputs[0], &weight = backward.inputs[1], &g = backward.grad();
  Tensors grads(backward.inputs.size());
  // The weight's comes first: a backend that joins all three in one kernel does so in its place.
  grads[1] =
      apply<ConvolutionWeightGrad>(transposed() ? Tensors{g, image} : Tensors{image, g}, geometry, weight.dtype());
  if (epilogue.bias) grads[2] = sum(widen(g), {0, 1, 2});
  grads[0] = convolve(!transposed(), geometry, g, weight);
  return grads;
}

Tensors ImageConvolution::definition(const Tensors& inputs) const {
  if (epilogue == Epilogue{}) return {};
  return {finish(convolve(transposed(), geometry, inputs[0], inputs[1]), inputs)};
}

Tensor ImageConvolution::finish(Tensor y, const Tensors& inputs) const {
  if (epilogue.bias) y = y + inputs[2];
  if (epilogue.residual) y = y + reshape(inputs[epilogue.residual_index()], y.shape());
  if (epilogue.activation == Activation::relu) y = relu(y);
  if (epilogue.activation == Activation::prelu) y = prelu(y, inputs[epilogue.slope_index()]);
  if (epilogue.activation == Activation::gelu) y = gelu(y);
  return cast(y, inputs[0].dtype());
}

PrimitivePtr make_convolution(bool transposed, const ConvGeometry& geometry, Epilogue epilogue) {
  if (transposed) return std::make_shared<ConvolutionInputGrad>(geometry, epilogue);
  return std::make_shared<Convolution>(geometry, epilogue);
}

Specs ConvolutionWeightGrad::infer(const Specs& inputs) const {
  return {{geometry.weight_shape(), dtype, inputs[0].device}};
}

Tensors ConvolutionWeightGrad::gradient(const Backward& backward) const {
  return {convolve(true, geometry, backward.inputs[1], backward.grad()),
          convolve(false, geometry, backward.inputs[0], backward.grad())};
}

Tensor conv2d(const Tensor& x, const Tensor& weight, ConvOptions options) { return conv2d(x, weight, {}, options); }

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, ConvOptions options) {
  return convolve(false, ConvGeometry::of(x.shape(), weight.shape(), options), x, weight, bias);
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias, ConvOptions options) {
  check_settings("conv_transpose2d", x.shape(), weight.shape(), options);
  if (x.size(3) != weight.size(0)) {
    fail("conv_transpose2d: input {} has {} channels, but weight {} expects {}{}", x.shape(), x.size(3), weight.shape(),
         weight.size(0), layout_hint(x.shape(), weight.size(0)));
  }
  Shape output = x.shape().with(3, weight.size(3) * options.groups);
  for (const int axis : {1, 2}) {
    output[axis] = (x.size(axis) - 1) * options.stride.along(axis) - 2 * options.padding.along(axis) +
                   kernel_span(weight.shape(), options, axis);
    if (output[axis] < 1 || x.size(axis) < 1) fail("conv_transpose2d: input {} gives an empty image", x.shape());
  }
  return convolve(true, ConvGeometry::of(output, weight.shape(), options), x, weight, bias);
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  if (x.rank() < 1 || weight.rank() != 2 || x.size(-1) != weight.size(1)) {
    fail("linear: input {} and weight {} are not [..., C] and [O, C]{}", x.shape(), weight.shape(),
         weight.rank() == 2 ? layout_hint(x.shape(), weight.size(1)) : "");
  }
  const Tensor kernel = reshape(weight, {weight.size(0), 1, 1, weight.size(1)});
  if (x.rank() == 4) return conv2d(x, kernel, bias);
  return reshape(conv2d(reshape(x, {-1, 1, 1, x.size(-1)}), kernel, bias), x.shape().with(-1, weight.size(0)));
}

}  // namespace fovea
