#pragma once

#include "fovea/cuda/tuner.h"

namespace fovea::cuda {

// `batch` products of row-major matrices: output = relu(a b + bias + residual), where a is [rows, depth] and b is
// [depth, columns] once transposed as asked. The bias and the residual have the output's type.
struct Gemm {
  int64_t batch = 1, rows, columns, depth;
  bool transpose_a = false, transpose_b = false;
  int a = 0, b = 1, bias = -1, residual = -1;  // positions among the step's inputs
  bool relu = false;
};

// Matrix products by cuBLASLt, which loads when this is made.
class Cublas {
 public:
  explicit Cublas(const Gpu& gpu);

  // Empty if the library has no kernel for it.
  std::optional<Work> plan(Tuner& tuner, const Step& step, const Gemm& gemm) const;

 private:
  struct Api;
  class Product;

  std::shared_ptr<const Api> api_;
};

}  // namespace fovea::cuda
