// Convolutions that suit the libraries better once squares of pixels are regarded as channels.

#include "fovea/cuda/families.h"

namespace fovea::cuda {
namespace {

// Between an image, with `offset` rows and columns of zeros before it, and one whose pixels are its squares of `side`.
Tensor regroup(const Tensor& x, const Shape& image, const Shape& squares, int side, int offset, bool to_squares) {
  auto regrouping = std::make_shared<Lowered>();
  regrouping->label = to_squares ? "to_squares" : "from_squares";
  regrouping->settings = fmt::format("{} {} side {} offset {}", image, squares, side, offset);
  regrouping->outputs = {x.spec().with(to_squares ? squares : image)};
  regrouping->sockets = {.outputs = 1};
  regrouping->plan = [=, function = regrouping->label](Planner& /*planner*/, const Step& step) {
    const TensorSpec& output = step.output_specs[0];
    const int vector = to_squares ? vector_width(squares[3], output.dtype) : 1;
    Specialization kernel(step, "filling.cuh", function);
    kernel.type("T", output.dtype).set("kVector", vector).set("kSide", side).set("kOffset", offset);
    kernel.set("kHeight", image[1]).set("kWidth", image[2]).set("kChannels", image[3]);
    kernel.set("kSquaresDown", squares[1]).set("kSquaresAcross", squares[2]).set("kSquareSize", squares[3]);
    return kernel.on_threads(output.shape.count() / vector);
  };
  return apply_one(regrouping, {x});
}

// The same convolution with no stride or padding, on squares of the stride's side.
struct Stem {
  explicit Stem(const ConvGeometry& given) : sizes(given) {
    const int64_t channels = ceil_div(sizes.in_channels * sizes.stride * sizes.stride, 16) * 16;
    const int64_t down = ceil_div(sizes.kernel_height, sizes.stride),
                  across = ceil_div(sizes.kernel_width, sizes.stride);
    regrouped = ConvGeometry::of({sizes.batch, sizes.out_height + down - 1, sizes.out_width + across - 1, channels},
                                 {sizes.out_channels, down, across, channels}, {});
  }

  Tensor image(const Tensor& x) const {
    return regroup(x, sizes.input_shape(), regrouped.input_shape(), sizes.stride, sizes.padding, true);
  }
  Tensor weight(const Tensor& x, bool to_squares) const {
    return regroup(x, sizes.weight_shape(), regrouped.weight_shape(), sizes.stride, 0, to_squares);
  }

  ConvGeometry sizes, regrouped;
};

// Tensor cores read channels 16 bytes at a time, and a photograph has three.
bool is_stem(const ConvGeometry& sizes, DType dtype) {
  return dtype == DType::bfloat16 && sizes.in_channels <= 4 && sizes.out_channels >= 16 && sizes.taps() > 1 &&
         sizes.groups == 1 && sizes.dilation == 1;
}

// Where the windows tile the image, a transposed convolution is a matrix product whose rows are squares. The loop that
// puts them in their places does the epilogue, which would take a pass over the image anyway.
Tensors spread_squares(const ImageConvolution& convolution, const Tensors& inputs) {
  const ConvGeometry& sizes = convolution.geometry;
  const int side = sizes.stride;
  const bool tiles = sizes.kernel_height == side && sizes.kernel_width == side && sizes.padding == 0 &&
                     sizes.in_height == side * sizes.out_height && sizes.in_width == side * sizes.out_width;
  if (!tiles || side == 1 || sizes.groups != 1 || sizes.dilation != 1 || convolution.epilogue == Epilogue{}) return {};
  const Tensor squares = conv_transpose2d(inputs[0], reshape(inputs[1], {sizes.out_channels, 1, 1, -1}));
  const Tensor rows = permute(reshape(squares, {-1, sizes.out_width, side, side, sizes.in_channels}), {0, 2, 1, 3, 4});
  return {reshape(convolution.finish(rows, inputs), sizes.input_shape())};
}

}  // namespace

Tensors lower_in_squares(const ImageConvolution& convolution, const Tensors& inputs) {
  if (convolution.transposed()) return spread_squares(convolution, inputs);
  if (!is_stem(convolution.geometry, inputs[0].dtype())) return {};
  const Stem stem(convolution.geometry);
  Tensors operands = inputs;
  operands[0] = stem.image(inputs[0]);
  operands[1] = stem.weight(cast(inputs[1], inputs[0].dtype()), true);
  return {apply<Convolution>(operands, stem.regrouped, convolution.epilogue)};
}

Tensors lower_in_squares(const ConvolutionWeightGrad& gradient, const Tensors& inputs) {
  if (!is_stem(gradient.geometry, inputs[0].dtype())) return {};
  const Stem stem(gradient.geometry);
  return {stem.weight(apply<ConvolutionWeightGrad>({stem.image(inputs[0]), inputs[1]}, stem.regrouped, gradient.dtype),
                      false)};
}

}  // namespace fovea::cuda
