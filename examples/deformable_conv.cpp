// Checks the new op in deformable_conv.h, and shows that it learns what a plain 3x3 convolution cannot.
#include "deformable_conv.h"

using namespace fovea;
using example::deform_conv2d;

// The loss after learning to move smooth images three pixels to the left.
double loss_after_training(const Layer& layer) {
  Optimizer adam(layer.named_parameters());
  auto step = example::compile_fitting_step(layer, adam, 0.02);
  Random random(0);
  Tensor loss;
  for (int i = 0; i < 300; ++i) {
    const Tensor images = resize_bilinear(random.normal({8, 6, 6, 2}), 16, 16);
    loss = step(images, pad(slice(images, 2, 3, 16), 2, 0, 3));
  }
  return loss.item();
}

int main() try {
  Random random(0);
  const Tensor x = random.normal({2, 5, 6, 3}), offsets = random.normal({2, 5, 6, 18}),
               weight = random.normal({4, 3, 3, 3});

  const Tensor unmoved = deform_conv2d(x, zeros_like(offsets), weight);
  if (amax(abs(unmoved - conv2d(x, weight, {.padding = 1}))).item() > 1e-4) fail("with no offsets, it is not conv2d");

  const auto op = [](const Tensors& in) { return deform_conv2d(in[0], in[1], in[2]); };
  for (const GradcheckResult& check :
       {gradcheck(op, {x, offsets, weight}), gradcheck(example::DeformConv2d(ModulePath(), 3, 4), x)}) {
    if (!check) fail("{}", check.failure);
  }
  fmt::print("The gradients of the op and of the layer are right\n");

  const double plain = loss_after_training(Conv2d(ModulePath(), 2, 2));
  const double deformable = loss_after_training(example::DeformConv2d(ModulePath(), 2, 2));
  fmt::print("Loss of a plain convolution: {:.4f}; of a deformable one: {:.4f}\n", plain, deformable);
  return deformable < plain / 4 ? 0 : 1;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
