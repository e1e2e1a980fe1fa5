// Convolutions that suit the libraries better once squares of pixels are regarded as channels.

#include "fovea/cuda/families.h"

namespace fovea::cuda {
namespace {

// Between an image, with `offset` rows and columns of zeros before it, and one whose pixels are its squares of `side`.
Tensor regroup(const Tensor& x, const Shape& image, const Shape& squares, int side, int offset, bool to_squares) {
  const char* function = to_squares ? "to_squares" : "from_squares";
  const std::string settings = fmt::format("{} {} side {} offset {}", image, squares, side, offset);
  auto regrouping = std::make_shared<Lowered>(function, settings, Specs{x.spec().with(to_squares ? squares : image)});
  regrouping->sockets = {.outputs = 1};
  regrouping->plan = [=](Planner& /*planner*/, const Step& step) {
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
  explicit Stem(const ConvGeometry& given) : sizes(given), side(given.stride.height) {
    const int64_t channels = ceil_div(sizes.in_channels * side * side, 16) * 16;
    const int64_t down = ceil_div(sizes.kernel_height, side), across = ceil_div(sizes.kernel_width, side);
    regrouped = ConvGeometry::of({sizes.batch, sizes.out_height + down - 1, sizes.out_width + across - 1, channels},
                                 {sizes.out_channels, down, across, channels}, {});
  }

  Tensor image(const Tensor& x) const {
    return regroup(x, sizes.input_shape(), regrouped.input_shape(), side, sizes.padding.height, true);
  }
  Tensor weight(const Tensor& x, bool to_squares) const {
    return regroup(x, sizes.weight_shape(), regrouped.weight_shape(), side, 0, to_squares);
  }

  ConvGeometry sizes, regrouped{};
  int side;
};

// Tensor cores read channels 16 bytes at a time, and a photograph has three.
bool is_stem(const ConvGeometry& sizes, DType dtype) {
  return dtype == DType::bfloat16 && sizes.in_channels <= 4 && sizes.out_channels >= 16 && sizes.taps() > 1 &&
         sizes.groups == 1 && sizes.dilation == 1 && sizes.treats_axes_alike();
}

bool windows_tile_image(const ConvGeometry& sizes) {
  const int side = sizes.stride.height;
  return side > 1 && sizes.stride.is_square() && sizes.kernel_height == side && sizes.kernel_width == side &&
         sizes.padding == 0 && sizes.groups == 1 && sizes.dilation == 1 && sizes.in_height == side * sizes.out_height &&
         sizes.in_width == side * sizes.out_width;
}

// PVT's spatial reductions have long sums and too few outputs to fill the chip. At stride 8 cuDNN's heuristics offer no
// engine that splits a sum among blocks, as cuBLASLt does.
bool is_better_as_product(const Hardware& hardware, const ConvGeometry& sizes) {
  constexpr int64_t kOutputsInBlock = int64_t{64} * 64;
  return windows_tile_image(sizes) && sizes.taps() * sizes.in_channels >= 2048 &&
         sizes.output_shape().count() < hardware.multiprocessors * kOutputsInBlock;
}

Tensor windows_as_pixels(const Tensor& x, const ConvGeometry& sizes) {
  const Tensor rows = reshape(x, {-1, sizes.stride.height, sizes.out_width, sizes.stride.width * sizes.in_channels});
  return reshape(transpose(rows, 1, 2), sizes.output_shape().with(3, -1));
}

ConvGeometry on_windows(const ConvGeometry& sizes) {
  const int64_t depth = sizes.taps() * sizes.in_channels;
  return ConvGeometry::of(sizes.output_shape().with(3, depth), {sizes.out_channels, 1, 1, depth}, {});
}

// Where the windows tile the image, a transposed convolution is a matrix product whose rows are squares. The loop that
// puts them in their places does the epilogue, which would take a pass over the image anyway.
Tensors spread_squares(const ImageConvolution& convolution, const Tensors& inputs) {
  const ConvGeometry& sizes = convolution.geometry;
  const int side = sizes.stride.height;
  if (!windows_tile_image(sizes) || convolution.epilogue == Epilogue{}) return {};
  const Tensor squares =
      conv_transpose2d(inputs[0], reshape(cast(inputs[1], inputs[0].dtype()), on_windows(sizes).weight_shape()));
  const Tensor rows = permute(reshape(squares, {-1, sizes.out_width, side, side, sizes.in_channels}), {0, 2, 1, 3, 4});
  return {reshape(convolution.finish(rows, inputs), sizes.input_shape())};
}

}  // namespace

Tensors lower_in_squares(const Hardware& hardware, const ImageConvolution& convolution, const Tensors& inputs) {
  if (convolution.transposed()) return spread_squares(convolution, inputs);
  const ConvGeometry& sizes = convolution.geometry;
  Tensors operands = inputs;
  if (is_better_as_product(hardware, sizes)) {
    operands[0] = windows_as_pixels(inputs[0], sizes);
    operands[1] = reshape(cast(inputs[1], inputs[0].dtype()), on_windows(sizes).weight_shape());
    return {apply<Convolution>(operands, on_windows(sizes), convolution.epilogue)};
  }
  if (!is_stem(sizes, inputs[0].dtype())) return {};
  const Stem stem(sizes);
  operands[0] = stem.image(inputs[0]);
  operands[1] = stem.weight(cast(inputs[1], inputs[0].dtype()), true);
  return {apply<Convolution>(operands, stem.regrouped, convolution.epilogue)};
}

Tensors lower_in_squares(const Hardware& hardware, const ConvolutionWeightGrad& gradient, const Tensors& inputs) {
  const ConvGeometry& sizes = gradient.geometry;
  if (is_better_as_product(hardware, sizes)) {
    const Tensors operands = {windows_as_pixels(inputs[0], sizes), inputs[1]};
    return {reshape(apply<ConvolutionWeightGrad>(operands, on_windows(sizes), gradient.dtype), sizes.weight_shape())};
  }
  if (!is_stem(sizes, inputs[0].dtype())) return {};
  const Stem stem(sizes);
  return {stem.weight(apply<ConvolutionWeightGrad>({stem.image(inputs[0]), inputs[1]}, stem.regrouped, gradient.dtype),
                      false)};
}

}  // namespace fovea::cuda
