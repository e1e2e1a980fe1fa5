#pragma once

#include "fovea/tensor/primitive.h"

namespace fovea {

struct MatmulOptions {
  bool transpose_a = false;
  bool transpose_b = false;
};

// [..., M, K] times [..., K, N], of one type; the leading axes broadcast.
Tensor matmul(const Tensor& a, const Tensor& b, MatmulOptions options = {});

// Both inputs have the same leading axes.
struct Matmul final : NamedPrimitive {
  explicit Matmul(MatmulOptions given)
      : NamedPrimitive("matmul", std::string{given.transpose_a ? 't' : 'n', given.transpose_b ? 't' : 'n'}),
        options(given) {}
  Specs infer(const Specs& inputs) const override;
  Tensors gradient(const Backward& backward) const override;
  int64_t multiply_adds(const Specs& inputs) const override;

  int64_t depth(const Specs& inputs) const { return inputs[0].shape[options.transpose_a ? -2 : -1]; }

  MatmulOptions options;
};

}  // namespace fovea
