#pragma once

#include "fovea/models/network.h"
#include "fovea/nn/layers.h"
#include "fovea/ops/ops.h"

namespace fovea::testing {

// Has all that a run must save and ranks must share: weights, batch-norm statistics and random draws.
class TinyNetwork : public Network {
 public:
  explicit TinyNetwork(const ModulePath& at)
      : Network(at),
        stem_(at / "stem", 3, 4, {.bias = false}),
        norm_(at / "norm", 4),
        branch_(at / "branch", 4, 4),
        drop_(at / "drop", 0.2),
        head_(at / "head", 4, 1, {.kernel = 1}) {}

 private:
  Tensors forward(const Tensor& image) const override {
    const Tensor x = relu(norm_(stem_(image)));
    return {widen(head_(x + drop_(branch_(x))))};
  }

  Conv2d stem_;
  BatchNorm2d norm_;
  Conv2d branch_;
  DropPath drop_;
  Conv2d head_;
};

// Its output is a chosen function of the steps done. One parameter counts them, under plain SGD at the rate 1.
class ScriptedNetwork : public Network {
 public:
  explicit ScriptedNetwork(const ModulePath& at) : Network(at), steps_(parameter("steps", zeros({1}))) {}

  Tensor loss(const Tensors& /*logits*/, const Tensor& /*mask*/) const override { return sum(steps_ * -1); }
  virtual Tensor logits(const Tensor& brightness, const Tensor& steps) const = 0;

 private:
  Tensors forward(const Tensor& image) const override { return {logits(mean(image, {3}, KeepAxes::yes), steps_)}; }

  Tensor steps_;
};

}  // namespace fovea::testing
