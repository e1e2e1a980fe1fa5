#pragma once

// What the files of kernels share. Each defines `kernel` or `lower` for its primitives; see table.cpp.

#include "fovea/compiler/fused.h"
#include "fovea/cpu/parallel.h"
#include "fovea/ops/ops.h"

namespace fovea::cpu {

// As Backend::lower.
Tensors lower_by_table(const Primitive& primitive, const Tensors& inputs);

// The table's kernel, or else the primitive's own. Empty if there is neither.
CpuKernel find_kernel(const Primitive& primitive, const Specs& inputs);

// Eigen's products serve float64, and everything if FOVEA_CPU_KERNELS is "eigen".
bool uses_eigen(const Specs& inputs);

Tensor lower_dense(const ImageConvolution& convolution, Tensors inputs);
Tensor lower_depthwise(const ImageConvolution& convolution, Tensors inputs);
Tensor lower_depthwise(const ConvolutionWeightGrad& weight_grad, const Tensors& inputs);

// The scheme of schemes.h with which a convolution, or its weight gradient, is cheapest.
enum class SchemeName { direct, winograd2, winograd4, paired };
enum class Product { forward, input_grad, weight_grad };
SchemeName best_scheme(const ConvGeometry& geometry, DType dtype, Product product);
Tensor lower_transformed(const ImageConvolution& convolution, const Tensors& inputs, SchemeName scheme);

// A step that `lower` makes: it has one output and a kernel, and needs no gradient.
Tensor apply_kernel(std::string name, std::string attributes, const Tensors& inputs, const TensorSpec& output,
                    int64_t multiply_adds, CpuKernel kernel);

// A convolution as two steps, the first of which packs its weights, so that constant ones are packed once.
template <typename Kernels>
Tensor apply_packed(const std::string& name, const ImageConvolution& convolution, Tensors inputs) {
  const TensorSpec output = convolution.infer(specs_of(inputs))[0];
  const auto kernels = std::make_shared<const Kernels>(convolution);
  inputs[1] =
      apply_kernel("pack_" + name, fmt::format("{} {}", to_string(convolution.geometry), output.dtype),
                   {widen(inputs[1])}, {{kernels->packed_words()}, DType::int32, output.device}, 0,
                   [kernels](const KernelArgs& args) { kernels->pack(args.in<float>(0), args.out<uint32_t>()); });
  return apply_kernel(name, convolution.attributes().value_or(""), inputs, output, convolution.geometry.multiply_adds(),
                      [kernels](const KernelArgs& args) { kernels->run(args); });
}

}  // namespace fovea::cpu
