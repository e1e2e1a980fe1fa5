#pragma once

// Deformable convolution (Dai and others, 2017) as a new op and a layer. deformable_conv.cpp checks and trains them,
// and bench/library.cpp times them.

#include <fovea/fovea.h>

#include <cmath>

namespace example {

using namespace fovea;

// A convolution that keeps the size, and whose every tap is moved by an offset of its own at every pixel.
// x is [N, H, W, C] and weight [O, K, K, C]. `offsets` is [N, H, W, K K 2]: for each tap, (right, down) in pixels.
// Composed from other ops, it has gradients for all three, runs on every device and exports to ONNX.
inline Tensor deform_conv2d(const Tensor& x, const Tensor& offsets, const Tensor& weight) {
  const int64_t batch = x.size(0), height = x.size(1), width = x.size(2), side = weight.size(1), taps = side * side;
  const Tensor moves = reshape(offsets, {batch, height, width, taps, 2});

  // Where the taps of a plain convolution lie, as [H, W, K K, 2].
  const Tensor tap = arange(taps, x.device());
  const Tensor columns = reshape(arange(width, x.device()), {width, 1}) + remainder(tap, side);
  const Tensor rows = reshape(arange(height, x.device()), {height, 1, 1}) + floor_divide(tap, side);
  const Shape plane = {height, width, taps};
  const int64_t centre = side / 2;
  const Tensor plain = stack({broadcast_to(columns, plane), broadcast_to(rows, plane)}, -1) - centre;

  // grid_sample wants coordinates that run from -1 to 1 between the image's edges.
  const Tensor size = Tensor::from<int32_t>({int32_t(width), int32_t(height)}, {2}, x.device());
  const Tensor pixels = widen(moves) + cast(plain, DType::float32);
  const Tensor grid = (2 * pixels + 1) / cast(size, DType::float32) - 1;
  const Tensor patches = grid_sample(x, flatten(grid, 2, 3));
  return linear(reshape(patches, {batch, height, width, taps * x.size(3)}), flatten(weight, 1));
}

// A 3x3 deformable convolution, whose offsets a plain one predicts.
struct DeformConv2d final : Layer {
  DeformConv2d(const ModulePath& at, int64_t in, int64_t out)
      : Layer(at),
        offsets(at / "offsets", in, 3 * 3 * 2, {.init = Init::transformer}),
        weight(parameter("weight", initial_random().normal({out, 3, 3, in}, 0, 1 / std::sqrt(9.0 * in)))) {}

  Tensor forward(const Tensor& x) const override { return deform_conv2d(x, offsets(x), weight); }

  Conv2d offsets;
  Tensor weight;
};

// Compiles one step of fitting the layer to (images, wanted outputs), which returns the loss.
inline auto compile_fitting_step(const Layer& layer, Optimizer& optimizer, double rate) {
  return compile([&layer, &optimizer, rate](const Tensor& images, const Tensor& wanted) {
    Tensor loss = mse_loss(layer(images), wanted);
    optimizer.update(grad(loss, layer.parameters()), rate);
    return loss;
  });
}

}  // namespace example
