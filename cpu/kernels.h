#pragma once

// One entry for each kernel family. Families that repack operands give `lower_*`, whose primitives carry their kernels.

#include "fovea/compiler/fused.h"
#include "fovea/ops/ops.h"

namespace fovea::cpu {

CpuKernel kernel(const Fused& loop, const Specs& inputs);
CpuKernel kernel(const Copy& copy, const Specs& inputs);
CpuKernel kernel(const Concat& concat, const Specs& inputs);
CpuKernel kernel(const RandomUniform& random, const Specs& inputs);
CpuKernel kernel(const MaxPool& max_pool, const Specs& inputs);
CpuKernel kernel(const MaxPoolGrad& max_pool, const Specs& inputs);
CpuKernel kernel(const Resample& resample, const Specs& inputs);
CpuKernel kernel(const AffineWarp& warp, const Specs& inputs);

// For float32 and bfloat16.
CpuKernel kernel(const LayerNorm& norm, const Specs& inputs);
CpuKernel kernel(const LayerNormGrad& norm, const Specs& inputs);
CpuKernel kernel(const Moments& moments, const Specs& inputs);
CpuKernel kernel(const Attention& attention, const Specs& inputs);
CpuKernel kernel(const AttentionGrad& attention, const Specs& inputs);
CpuKernel kernel(const Matmul& matmul, const Specs& inputs);                      // float32 alone
CpuKernel kernel(const ConvolutionWeightGrad& weight_grad, const Specs& inputs);  // to float32

Tensor lower_dense(const ImageConvolution& convolution, Tensors inputs);
Tensor lower_depthwise(const ImageConvolution& convolution, Tensors inputs);
Tensor lower_depthwise(const ConvolutionWeightGrad& weight_grad, const Tensors& inputs);

// The side of the tile with which Winograd's transforms make a convolution cheapest, or 0 if it is cheapest without.
int winograd_tile(const ConvGeometry& geometry, DType dtype);
Tensor lower_winograd(const ImageConvolution& convolution, const Tensors& inputs, int tile);
CpuKernel winograd_kernel(const ConvolutionWeightGrad& weight_grad, DType dtype, int tile);

// Products by Eigen, for float32 and float64 and with no epilogue.
CpuKernel eigen_kernel(const Matmul& matmul, const Specs& inputs);
CpuKernel eigen_kernel(const ImageConvolution& convolution, const Specs& inputs);
CpuKernel eigen_kernel(const ConvolutionWeightGrad& weight_grad, const Specs& inputs);

// A step that `lower` makes: it has one output and a kernel, and needs no gradient.
Tensor apply_kernel(std::string name, std::string attributes, const Tensors& inputs, const TensorSpec& output,
                    int64_t multiply_adds, CpuKernel kernel);

// A convolution as two steps, the first of which packs its weights, so that constant ones are packed once.
template <typename Plan>
Tensor apply_packed(const std::string& name, const ImageConvolution& convolution, Tensors inputs) {
  const TensorSpec output = convolution.infer(specs_of(inputs))[0];
  const auto plan = std::make_shared<const Plan>(convolution);
  inputs[1] = apply_kernel("pack_" + name, fmt::format("{} {}", to_string(convolution.geometry), output.dtype),
                           {widen(inputs[1])}, {{plan->packed_words()}, DType::int32, output.device}, 0,
                           [plan](const KernelArgs& args) { plan->pack(args.in<float>(0), args.out<uint32_t>()); });
  return apply_kernel(name, convolution.attributes().value_or(""), inputs, output, convolution.geometry.multiply_adds(),
                      [plan](const KernelArgs& args) { plan->run(args); });
}

}  // namespace fovea::cpu
