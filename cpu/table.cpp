// The CPU's table from primitive to kernel. A row names a primitive P, and a file in this folder defines the function
// that the row calls. The rows declare those functions themselves, so no header lists them.
//
//   kAllTypes<P>   CpuKernel kernel(const P&, const Specs& inputs)
//   kTuned<P>      the same, but not asked where `uses_eigen`, so it sees only float32 and bfloat16
//   kByEigen<P>    CpuKernel eigen_kernel(const P&, const Specs& inputs), asked only where `uses_eigen`
//   kLowered<P>    Tensors lower(const P&, const Tensors& inputs), which rewrites the op; see Backend::lower
//
// Each may return nothing for inputs that it does not suit. An op that no row serves runs by its definition.

#include "fovea/compiler/backend.h"
#include "fovea/cpu/kernels.h"

namespace fovea::cpu {

struct Lowered final : LoweredPrimitive {
  using LoweredPrimitive::LoweredPrimitive;
  CpuKernel function;
};

struct Row {
  CpuKernel (*kernel)(const Primitive&, const Specs&) = nullptr;
  Tensors (*lower)(const Primitive&, const Tensors&) = nullptr;
};

template <typename P, bool kIsTuned>
CpuKernel call_kernel(const Primitive& primitive, const Specs& inputs) {
  CpuKernel kernel(const P&, const Specs&);  // NOLINT(readability-redundant-declaration): one is defined below
  const auto* op = dynamic_cast<const P*>(&primitive);
  return op && !(kIsTuned && uses_eigen(inputs)) ? kernel(*op, inputs) : nullptr;
}

template <typename P>
CpuKernel call_eigen_kernel(const Primitive& primitive, const Specs& inputs) {
  CpuKernel eigen_kernel(const P&, const Specs&);
  const auto* op = dynamic_cast<const P*>(&primitive);
  return op && uses_eigen(inputs) ? eigen_kernel(*op, inputs) : nullptr;
}

template <typename P>
Tensors call_lower(const Primitive& primitive, const Tensors& inputs) {
  Tensors lower(const P&, const Tensors&);
  const auto* op = dynamic_cast<const P*>(&primitive);
  return op ? lower(*op, inputs) : Tensors{};
}

template <typename P>
constexpr Row kAllTypes{.kernel = call_kernel<P, false>};
template <typename P>
constexpr Row kTuned{.kernel = call_kernel<P, true>};
template <typename P>
constexpr Row kByEigen{.kernel = call_eigen_kernel<P>};
template <typename P>
constexpr Row kLowered{.lower = call_lower<P>};

// clang-format off
constexpr Row kTable[] = {
    kAllTypes<Fused>,
    kAllTypes<Lowered>,
    kAllTypes<Copy>,
    kAllTypes<Concat>,
    kAllTypes<RandomUniform>,
    kAllTypes<MaxPool>,
    kAllTypes<MaxPoolGrad>,
    kAllTypes<Resample>,
    kAllTypes<CheckIndices>,
    kAllTypes<Gather>,
    kAllTypes<ScatterAdd>,
    kAllTypes<GridSample>,
    kAllTypes<GridSampleImageGrad>,
    kAllTypes<GridSampleGridGrad>,
    kTuned<LayerNormForward>,
    kTuned<LayerNormGrad>,
    kTuned<Moments>,
    kTuned<Attention>,
    kTuned<AttentionGrad>,
    kLowered<Matmul>, kTuned<Matmul>, kByEigen<Matmul>,
    kLowered<ImageConvolution>, kByEigen<ImageConvolution>,
    kLowered<ConvolutionWeightGrad>, kTuned<ConvolutionWeightGrad>, kByEigen<ConvolutionWeightGrad>,
};
// clang-format on

Tensors lower_by_table(const Primitive& primitive, const Tensors& inputs) {
  for (const Row& row : kTable) {
    if (Tensors outputs = row.lower ? row.lower(primitive, inputs) : Tensors{}; !outputs.empty()) return outputs;
  }
  return {};
}

CpuKernel find_kernel(const Primitive& primitive, const Specs& inputs) {
  for (const Row& row : kTable) {
    if (CpuKernel found = row.kernel ? row.kernel(primitive, inputs) : nullptr) return found;
  }
  CpuKernel own = primitive.cpu_kernel(inputs);
  if (!own) return nullptr;
  return [own = std::move(own), inputs, outputs = primitive.infer(inputs)](const KernelArgs& args) {
    own({args.inputs, args.outputs, inputs, outputs});
  };
}

CpuKernel kernel(const Lowered& lowered, const Specs& /*inputs*/) { return lowered.function; }

Tensor apply_kernel(std::string name, std::string attributes, const Tensors& inputs, const TensorSpec& output,
                    int64_t multiply_adds, CpuKernel kernel) {
  auto lowered = std::make_shared<Lowered>(std::move(name), std::move(attributes), Specs{output}, multiply_adds);
  lowered->function = std::move(kernel);
  return apply_one(lowered, inputs);
}

}  // namespace fovea::cpu
