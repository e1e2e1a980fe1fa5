#pragma once

#include <string>
#include <vector>

#include "fovea/ops/pointwise.h"
#include "fovea/tensor/tensor.h"

namespace fovea {

enum class OptimizerKind { adam, adamw, sgd };

struct OptimizerOptions {
  OptimizerKind kind = OptimizerKind::adam;
  double weight_decay = 0;  // added to the gradient (L2), but by AdamW taken off the weight
  double momentum = 0.9;    // Adam's beta 1
  double beta2 = 0.999;
  double epsilon = 1e-8;
};

// Adam, AdamW and SGD with momentum, as PyTorch computes them.
class Optimizer {
 public:
  explicit Optimizer(const NamedTensors& parameters, OptimizerOptions options = {});

  // Multiplies the rate of the parameters whose names start with `prefix`, such as "backbone.".
  void scale_rate(const std::string& prefix, double factor);

  // Assigns the parameters, given one gradient for each. Under `compile` a number is fixed by the trace, so make a
  // scheduled rate a rank-0 input of the step.
  void update(const Tensors& gradients, const Operand& rate);

  // For checkpoints: the moments and the count of updates.
  NamedTensors state() const;

 private:
  struct Slot {
    NamedTensor parameter;
    Tensor mean, mean_square;  // of the gradient; undefined where the rule has no use for them
    double rate_factor = 1;
  };

  OptimizerOptions options_;
  std::vector<Slot> slots_;
  Tensor steps_;
};

}  // namespace fovea
