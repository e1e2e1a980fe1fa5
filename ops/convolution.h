#pragma once

#include "fovea/ops/activation.h"
#include "fovea/tensor/primitive.h"

namespace fovea {

// A setting for the two axes of an image: `3` is for both, and `{1, 7}` is the height's and then the width's.
struct HeightWidth {
  constexpr HeightWidth(int both) : height(both), width(both) {}
  constexpr HeightWidth(int for_height, int for_width) : height(for_height), width(for_width) {}

  // For axis 1 or 2 of an image.
  int along(int axis) const { return axis == 1 ? height : width; }
  bool is_square() const { return height == width; }
  bool operator==(const HeightWidth&) const = default;

  int height, width;
};

struct ConvOptions {
  HeightWidth stride = 1;
  HeightWidth padding = 0;
  HeightWidth dilation = 1;
  int groups = 1;

  bool treats_axes_alike() const { return stride.is_square() && padding.is_square() && dilation.is_square(); }
  bool operator==(const ConvOptions&) const = default;
};

// x is [N, H, W, C], weight [O, KH, KW, C / groups] and bias, if defined, [O]. The result has the type of `x`.
// With bfloat16 `x`, weight and bias may be float32 masters: the weight is rounded, and their gradients are float32.
Tensor conv2d(const Tensor& x, const Tensor& weight, ConvOptions options = {});
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, ConvOptions options = {});

// The transpose of conv2d: weight is [C, KH, KW, O / groups].
Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, ConvOptions options = {});

// x is [..., C] and weight [O, C]. It runs as a 1x1 convolution.
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

// The sizes of one forward convolution, which its two gradients share.
struct ConvGeometry : ConvOptions {
  int64_t batch, in_height, in_width, in_channels;
  int64_t out_height, out_width, out_channels;
  int64_t kernel_height, kernel_width;

  // Checks that the shapes fit.
  static ConvGeometry of(const Shape& input, const Shape& weight, ConvOptions options);

  Shape input_shape() const { return {batch, in_height, in_width, in_channels}; }
  Shape output_shape() const { return {batch, out_height, out_width, out_channels}; }
  Shape weight_shape() const { return {out_channels, kernel_height, kernel_width, in_channels / groups}; }
  int64_t taps() const { return kernel_height * kernel_width; }
  int64_t multiply_adds() const { return batch * out_height * out_width * weight_shape().count(); }
  bool is_depthwise() const { return groups > 1 && groups == in_channels && groups == out_channels; }
  // A plain matrix product of [pixels, C] with the weight.
  bool is_pointwise() const { return taps() == 1 && stride == 1 && padding == 0 && groups == 1; }
};
std::string to_string(const ConvGeometry& geometry);

// Work on a convolution's result before it is stored: activation(result + bias + residual). The operands follow the
// convolution's two, in the order bias, residual, slope. The residual is like the output; the other two have one
// value for each channel, in the accumulation type. Ops ask only for the bias; the compiler adds the rest.
struct Epilogue {
  bool bias = false;
  bool residual = false;
  Activation activation = Activation::none;

  size_t residual_index() const { return 2 + bias; }
  size_t slope_index() const { return 2 + bias + residual; }
  bool is_at_most_bias() const { return !residual && activation == Activation::none; }
  bool operator==(const Epilogue&) const = default;
};

// A ConvolutionInputGrad if `transposed`, and otherwise a Convolution.
PrimitivePtr make_convolution(bool transposed, const ConvGeometry& geometry, Epilogue epilogue);

// What the forward convolution and its input gradient share: operands (image, weight, epilogue's...).
struct ImageConvolution : Primitive {
  ImageConvolution(const ConvGeometry& sizes, Epilogue after) : geometry(sizes), epilogue(after) {}
  std::optional<std::string> attributes() const final;
  Specs infer(const Specs& inputs) const final;
  Tensors gradient(const Backward& backward) const final;
  // The bare convolution, then the epilogue in pointwise ops. A bare one has no definition.
  Tensors definition(const Tensors& inputs) const final;
  int64_t multiply_adds(const Specs& /*inputs*/) const final { return geometry.multiply_adds(); }

  // The epilogue in pointwise ops, on the bare result in any shape whose last axis is the channels.
  Tensor finish(Tensor y, const Tensors& inputs) const;

  virtual bool transposed() const = 0;
  PrimitivePtr with(Epilogue other) const { return make_convolution(transposed(), geometry, other); }

  ConvGeometry geometry;
  Epilogue epilogue;
};

struct Convolution final : ImageConvolution {
  using ImageConvolution::ImageConvolution;
  std::string name() const override { return "conv2d"; }
  bool transposed() const override { return false; }
};

// From an image of the geometry's output shape to one of its input shape.
struct ConvolutionInputGrad final : ImageConvolution {
  using ImageConvolution::ImageConvolution;
  std::string name() const override { return "conv2d_input_grad"; }
  bool transposed() const override { return true; }
};

// Operands: (input image, output gradient), of one type. The result has the weight's type.
struct ConvolutionWeightGrad final : NamedPrimitive {
  ConvolutionWeightGrad(const ConvGeometry& sizes, DType weight_type)
      : NamedPrimitive("conv2d_weight_grad", to_string(sizes) + " " + to_string(weight_type)),
        geometry(sizes),
        dtype(weight_type) {}
  Specs infer(const Specs& inputs) const override;
  Tensors gradient(const Backward& backward) const override;
  int64_t multiply_adds(const Specs& /*inputs*/) const override { return geometry.multiply_adds(); }

  ConvGeometry geometry;
  DType dtype;
};

}  // namespace fovea
