#pragma once

#include <functional>
#include <string>
#include <vector>

#include "fovea/compiler/compile.h"

// One table of op cases serves four purposes: against PyTorch, against finite differences, one way of running against
// another, and timing. After changing it, run tests/pytorch/make_values.py.

namespace fovea::testing {

struct OpInput {
  Shape shape;
  double low = -1, high = 1;
  bool wide = false;  // stays float32 beside bfloat16, as parameters do
};

struct OpCase {
  using Function = std::function<Tensor(const Tensors& inputs, const std::vector<int>& settings)>;

  std::string op;
  std::vector<OpInput> inputs;
  std::vector<int> settings;
  Function function;
  size_t differentiable = SIZE_MAX;  // how many of the inputs, from the first, have gradients
  bool cpu_only = false;

  std::string name() const;

  // Seeded values in `dtype`, first rounded as a case in `rounded_to` rounds them.
  Tensors make_inputs(DType dtype, Device device = Device::cpu(), DType rounded_to = DType::float32) const;
  // The output, then its gradients for fixed weights of its elements. Lazy.
  Tensors with_gradients(const Tensors& values) const;
  // The same through `compile`.
  Tensors run(const Tensors& values, CompileOptions options = {}) const;
};

const std::vector<OpCase>& op_table();

// Of `relative_error`, between a case run in `dtype` and in float64.
double tolerance(DType dtype);

}  // namespace fovea::testing
