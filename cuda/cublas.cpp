#include "fovea/cuda/cublas.h"

#include <cublasLt.h>

namespace fovea::cuda {
namespace {

cudaDataType_t cuda_type(DType dtype) { return dtype == DType::bfloat16 ? CUDA_R_16BF : CUDA_R_32F; }

}  // namespace

struct Cublas::Api final : Library {
  // The handle is never destroyed: that would be at exit, when the library may have shut down already.
  explicit Api(Symbols symbols) : Library(std::move(symbols)) { cublasLtCreate(&handle); }

  FOVEA_IMPORT(cublasLtGetVersion);
  FOVEA_IMPORT(cublasLtGetStatusString);
  FOVEA_IMPORT(cublasLtCreate);
  FOVEA_IMPORT(cublasLtMatmulDescCreate);
  FOVEA_IMPORT(cublasLtMatmulDescDestroy);
  FOVEA_IMPORT(cublasLtMatmulDescSetAttribute);
  FOVEA_IMPORT(cublasLtMatrixLayoutCreate);
  FOVEA_IMPORT(cublasLtMatrixLayoutDestroy);
  FOVEA_IMPORT(cublasLtMatrixLayoutSetAttribute);
  FOVEA_IMPORT(cublasLtMatmulPreferenceCreate);
  FOVEA_IMPORT(cublasLtMatmulPreferenceDestroy);
  FOVEA_IMPORT(cublasLtMatmulPreferenceSetAttribute);
  FOVEA_IMPORT(cublasLtMatmulAlgoGetHeuristic);
  FOVEA_IMPORT(cublasLtMatmul);

  std::string explain(int status) const override {
    return cublasLtGetStatusString.unchecked(static_cast<cublasStatus_t>(status));
  }

  cublasLtHandle_t handle = nullptr;
};

// The library's matrices are column-major, so it sees each of ours transposed, and is asked for b' a'.
class Cublas::Product {
 public:
  Product(std::shared_ptr<const Api> api, const Gemm& gemm, const Step& step)
      : api_(std::move(api)), gemm_(gemm), output_(step.input_specs.size()) {
    cublasLtMatmulDesc_t operation = nullptr;
    api_->cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F);  // which never uses TF32
    operation_ = {operation, api_->cublasLtMatmulDescDestroy.unchecked};
    set<int32_t>(CUBLASLT_MATMUL_DESC_TRANSA, gemm.transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N);
    set<int32_t>(CUBLASLT_MATMUL_DESC_TRANSB, gemm.transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N);
    const auto plain = gemm.relu ? CUBLASLT_EPILOGUE_RELU : CUBLASLT_EPILOGUE_DEFAULT;
    const auto biased = gemm.relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS;
    set<uint32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE, gemm.bias >= 0 ? biased : plain);
    // The heuristic looks only at this pointer's alignment.
    if (gemm.bias >= 0) set<uintptr_t>(CUBLASLT_MATMUL_DESC_BIAS_POINTER, Buffer::kAlignment);

    a_ = layout(step.input_specs[gemm.a].dtype, gemm.rows, gemm.depth, gemm.transpose_a);
    b_ = layout(step.input_specs[gemm.b].dtype, gemm.depth, gemm.columns, gemm.transpose_b);
    result_ = layout(step.output_specs[0].dtype, gemm.rows, gemm.columns, false);
  }

  std::vector<cublasLtMatmulHeuristicResult_t> algorithms() const {
    cublasLtMatmulPreference_t wishes = nullptr;
    api_->cublasLtMatmulPreferenceCreate(&wishes);
    const std::shared_ptr<void> owner(wishes, api_->cublasLtMatmulPreferenceDestroy.unchecked);
    const uint64_t workspace = 32 << 20;
    api_->cublasLtMatmulPreferenceSetAttribute(wishes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &workspace,
                                               sizeof workspace);
    // The other ways to split a sum round its parts to the output's type.
    const uint32_t splitting = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    api_->cublasLtMatmulPreferenceSetAttribute(wishes, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &splitting,
                                               sizeof splitting);

    std::vector<cublasLtMatmulHeuristicResult_t> found(8);
    int count = 0;
    const cublasStatus_t status = api_->cublasLtMatmulAlgoGetHeuristic.unchecked(
        api_->handle, operation_.get(), b_.get(), a_.get(), result_.get(), result_.get(), wishes, found.size(),
        found.data(), &count);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return {};
    api_->check(status, "cublasLtMatmulAlgoGetHeuristic");
    found.resize(count);
    std::erase_if(found, [](const auto& algorithm) { return algorithm.state != CUBLAS_STATUS_SUCCESS; });
    return found;
  }

  void run(const cublasLtMatmulHeuristicResult_t& algorithm, Operands operands, CUstream stream) const {
    if (gemm_.bias >= 0) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, operands[gemm_.bias]);
    const bool adds = gemm_.residual >= 0;
    const float alpha = 1, beta = adds ? 1 : 0;
    api_->cublasLtMatmul(api_->handle, operation_.get(), &alpha, operands[gemm_.b], b_.get(), operands[gemm_.a],
                         a_.get(), &beta, operands[adds ? gemm_.residual : output_], result_.get(), operands[output_],
                         result_.get(), &algorithm.algo, operands[output_ + 1], algorithm.workspaceSize, stream);
  }

 private:
  using Layout = std::shared_ptr<cublasLtMatrixLayoutOpaque_t>;

  template <typename T>
  void set(cublasLtMatmulDescAttributes_t attribute, T value) const {
    api_->cublasLtMatmulDescSetAttribute(operation_.get(), attribute, &value, sizeof value);
  }

  Layout layout(DType dtype, int64_t rows, int64_t columns, bool stored_transposed) const {
    if (stored_transposed) std::swap(rows, columns);
    cublasLtMatrixLayout_t matrix = nullptr;
    api_->cublasLtMatrixLayoutCreate(&matrix, cuda_type(dtype), /*rows=*/columns, /*cols=*/rows, /*ld=*/columns);
    Layout owner(matrix, api_->cublasLtMatrixLayoutDestroy.unchecked);
    if (gemm_.batch > 1) {
      const int32_t count = gemm_.batch;
      const int64_t stride = rows * columns;
      api_->cublasLtMatrixLayoutSetAttribute(matrix, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count, sizeof count);
      api_->cublasLtMatrixLayoutSetAttribute(matrix, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &stride,
                                             sizeof stride);
    }
    return owner;
  }

  std::shared_ptr<const Api> api_;
  Gemm gemm_;
  int output_;
  std::shared_ptr<cublasLtMatmulDescOpaque_t> operation_;
  Layout a_, b_, result_;
};

Cublas::Cublas(const Gpu& gpu)
    : api_(std::make_shared<Api>(gpu.platform.open(fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR)))) {}

std::optional<Work> Cublas::plan(Tuner& tuner, const Step& step, const Gemm& gemm) const {
  const std::string problem =
      fmt::format("cuBLASLt {}: {} x {}x{}x{} {}{} {} to {}, operands {} {} {} {}{}",
                  api_->cublasLtGetVersion.unchecked(), gemm.batch, gemm.rows, gemm.columns, gemm.depth,
                  gemm.transpose_a ? 'T' : 'N', gemm.transpose_b ? 'T' : 'N', step.input_specs[0].dtype,
                  step.output_specs[0].dtype, gemm.a, gemm.b, gemm.bias, gemm.residual, gemm.relu ? ", relu" : "");
  return tuner.fastest(problem, step, [&] {
    const auto product = std::make_shared<const Product>(api_, gemm, step);
    std::vector<Candidate> candidates;
    for (const auto& algorithm : product->algorithms()) {
      const auto call = [=](Operands operands, CUstream stream) { product->run(algorithm, operands, stream); };
      candidates.emplace_back([=] { return Work{.call = call, .scratch_bytes = algorithm.workspaceSize}; });
    }
    return candidates;
  });
}

}  // namespace fovea::cuda
