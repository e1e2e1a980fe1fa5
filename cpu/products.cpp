// Matrix products and convolutions: which family of kernels does each, and in which type.

#include "fovea/base/settings.h"
#include "fovea/cpu/kernels.h"

namespace fovea::cpu {

bool uses_eigen(const Specs& inputs) {
  return environment_choice("FOVEA_CPU_KERNELS", {"tuned", "eigen"}) == 1 || inputs[0].dtype == DType::float64;
}

// A product that has no bfloat16 kernel runs in float32.
Tensors lower(const Matmul& matmul, const Tensors& inputs) {
  if (inputs[0].dtype() != DType::bfloat16) return {};
  return {cast(apply<Matmul>(mapped(inputs, widen), matmul.options), DType::bfloat16)};
}

Tensors lower(const ImageConvolution& convolution, const Tensors& inputs) {
  const DType dtype = inputs[0].dtype();
  const bool plain = uses_eigen(specs_of(inputs));
  if (!plain && convolution.geometry.is_depthwise()) return {lower_depthwise(convolution, inputs)};
  if (dtype == DType::bfloat16 && (plain || !kHasBFloat16Products)) {
    Tensors rounded = inputs;
    rounded[1] = cast(inputs[1], dtype);
    return {cast(apply_one(convolution.with(convolution.epilogue), mapped(rounded, widen)), dtype)};
  }
  if (plain) return convolution.definition(inputs);
  return {lower_dense(convolution, inputs)};
}

Tensors lower(const ConvolutionWeightGrad& weight_grad, const Tensors& inputs) {
  const bool plain = uses_eigen(specs_of(inputs));
  if (!plain && weight_grad.geometry.is_depthwise()) return {lower_depthwise(weight_grad, inputs)};
  const bool widens = inputs[0].dtype() == DType::bfloat16 && (plain || !kHasBFloat16Products);
  if (!widens && weight_grad.dtype != DType::bfloat16) return {};
  return {
      cast(apply<ConvolutionWeightGrad>(widens ? mapped(inputs, widen) : inputs, weight_grad.geometry, DType::float32),
           weight_grad.dtype)};
}

}  // namespace fovea::cpu
