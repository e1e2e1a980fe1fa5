// Matrix products by cuBLASLt.

#include <cublasLt.h>

#include "fovea/cuda/planner.h"

namespace fovea::cuda {

struct Cublas final : Library {
  explicit Cublas(Symbols symbols) : Library(std::move(symbols)) { cublasLtCreate(&handle); }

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

namespace {

// The library's matrices are column-major, so it sees each of ours transposed, and is asked for b' a'.
class Product {
 public:
  Product(const Cublas& api, const Gemm& gemm, const Step& step)
      : api_(api), gemm_(gemm), output_(step.input_specs.size()) {
    // This type never uses TF32.
    operation_ =
        make_owned(api.cublasLtMatmulDescCreate, api.cublasLtMatmulDescDestroy, CUBLAS_COMPUTE_32F, CUDA_R_32F);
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
    const auto wishes = make_owned(api_.cublasLtMatmulPreferenceCreate, api_.cublasLtMatmulPreferenceDestroy);
    const auto wish = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      api_.cublasLtMatmulPreferenceSetAttribute(wishes.get(), attribute, &value, sizeof value);
    };
    wish(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{32} << 20);
    // The other ways to split a sum round its parts to the output's type.
    wish(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});

    std::vector<cublasLtMatmulHeuristicResult_t> found(8);
    int count = 0;
    const cublasStatus_t status =
        api_.cublasLtMatmulAlgoGetHeuristic.unchecked(api_.handle, operation_.get(), b_.get(), a_.get(), result_.get(),
                                                      result_.get(), wishes.get(), found.size(), found.data(), &count);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return {};
    api_.check(status, "cublasLtMatmulAlgoGetHeuristic");
    found.resize(count);
    std::erase_if(found, [](const auto& algorithm) { return algorithm.state != CUBLAS_STATUS_SUCCESS; });
    return found;
  }

  void run(const cublasLtMatmulHeuristicResult_t& algorithm, Operands operands, CUstream stream) const {
    if (gemm_.bias >= 0) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, operands[gemm_.bias]);
    const bool adds = gemm_.residual >= 0;
    const float alpha = 1, beta = adds ? 1 : 0;
    api_.cublasLtMatmul(api_.handle, operation_.get(), &alpha, operands[gemm_.b], b_.get(), operands[gemm_.a], a_.get(),
                        &beta, operands[adds ? gemm_.residual : output_], result_.get(), operands[output_],
                        result_.get(), &algorithm.algo, operands[output_ + 1], algorithm.workspaceSize, stream);
  }

 private:
  using Layout = std::shared_ptr<cublasLtMatrixLayoutOpaque_t>;

  template <typename T>
  void set(cublasLtMatmulDescAttributes_t attribute, T value) const {
    api_.cublasLtMatmulDescSetAttribute(operation_.get(), attribute, &value, sizeof value);
  }

  Layout layout(DType dtype, int64_t rows, int64_t columns, bool stored_transposed) const {
    if (stored_transposed) std::swap(rows, columns);
    Layout matrix = make_owned(api_.cublasLtMatrixLayoutCreate, api_.cublasLtMatrixLayoutDestroy,
                               dtype == DType::bfloat16 ? CUDA_R_16BF : CUDA_R_32F, /*rows=*/columns, /*cols=*/rows,
                               /*ld=*/columns);
    if (gemm_.batch > 1) {
      const int32_t count = gemm_.batch;
      const int64_t stride = rows * columns;
      api_.cublasLtMatrixLayoutSetAttribute(matrix.get(), CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count, sizeof count);
      api_.cublasLtMatrixLayoutSetAttribute(matrix.get(), CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &stride,
                                            sizeof stride);
    }
    return matrix;
  }

  const Cublas& api_;
  Gemm gemm_;
  int output_;
  std::shared_ptr<cublasLtMatmulDescOpaque_t> operation_;
  Layout a_, b_, result_;
};

}  // namespace

const Cublas& Planner::cublas() {
  const std::string file = fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR);
  if (!cublas_) cublas_ = std::make_shared<Cublas>(gpu.platform.open(file));
  return *cublas_;
}

std::optional<Work> plan_with_cublas(Planner& planner, const Step& step, const Gemm& gemm) {
  const Cublas& api = planner.cublas();
  const std::string problem =
      fmt::format("cuBLASLt {}: {} x {}x{}x{} {}{} {} to {}, operands {} {} {} {}{}",
                  api.cublasLtGetVersion.unchecked(), gemm.batch, gemm.rows, gemm.columns, gemm.depth,
                  gemm.transpose_a ? 'T' : 'N', gemm.transpose_b ? 'T' : 'N', step.input_specs[0].dtype,
                  step.output_specs[0].dtype, gemm.a, gemm.b, gemm.bias, gemm.residual, gemm.relu ? ", relu" : "");
  return planner.tuner.fastest(problem, step, [&] {
    const auto product = std::make_shared<const Product>(api, gemm, step);
    std::vector<Candidate> candidates;
    for (const auto& algorithm : product->algorithms()) {
      const auto call = [=](Operands operands, CUstream stream) { product->run(algorithm, operands, stream); };
      candidates.emplace_back([=] { return Work{.call = call, .scratch_bytes = algorithm.workspaceSize}; });
    }
    return candidates;
  });
}

}  // namespace fovea::cuda
