#pragma once

// A small image classifier and its training step. classifier.cpp trains it, and bench/library.cpp times it.

#include <fovea/fovea.h>

namespace example {

using namespace fovea;

struct Classifier final : Layer {
  Classifier(const ModulePath& at, int classes)
      : Layer(at), features(at / "features"), dropout(at / "dropout", 0.1), head(at / "head", 64, classes) {
    for (const auto& [in, out] : {std::pair(3, 16), {16, 32}, {32, 64}}) {
      features.add<Conv2d>(in, out, Conv2dOptions{.bias = false});
      features.add<BatchNorm2d>(out);
      features.add<Lambda>([](const Tensor& x) { return max_pool2d(relu(x)); });
    }
  }

  // From images, [N, H, W, 3], to the logits of the classes, [N, classes].
  Tensor forward(const Tensor& images) const override { return head(dropout(mean(features(images), {1, 2}))); }

  Sequential features;
  Dropout dropout;
  Linear head;
};

// Compiles one step of training on (images, int32 labels, random keys), which returns the loss.
inline auto compile_training_step(const Layer& network, Optimizer& optimizer, double rate) {
  return compile([&network, &optimizer, rate](const Tensor& images, const Tensor& labels, const Tensor& keys) {
    const ForwardPass pass({.training = true, .random = Random(keys)});
    Tensor loss = cross_entropy(network(images), labels);
    optimizer.update(grad(loss, network.parameters()), rate);
    return loss;
  });
}

}  // namespace example
