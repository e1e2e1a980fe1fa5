// cuBLASLt and cuDNN as their manuals describe them, as far as the backend uses them.

#include <cublasLt.h>
#include <cudnn.h>

#include <array>
#include <optional>

#include "fovea/tensor/dtype.h"
#include "tests/cuda/simulation.h"

namespace fovea::testing {
namespace {

// Any of the libraries' descriptors.
struct Attributes {
  void set(int name, const void* data, size_t bytes) { values[name].assign(static_cast<const char*>(data), bytes); }

  template <typename T>
  std::vector<T> all(int name) const {
    if (!values.contains(name)) fail("attribute {} of a descriptor was never set", name);
    std::vector<T> result(values.at(name).size() / sizeof(T));
    std::memcpy(result.data(), values.at(name).data(), values.at(name).size());
    return result;
  }
  template <typename T>
  T get(int name) const {
    if (all<char>(name).size() != sizeof(T)) fail("attribute {} of a descriptor has the wrong size", name);
    return all<T>(name)[0];
  }
  template <typename T>
  T get(int name, T unset) const {
    return values.contains(name) ? get<T>(name) : unset;
  }
  const Attributes& part(int name) const { return *static_cast<const Attributes*>(get<void*>(name)); }

  int type = 0;
  bool finalized = false;
  std::map<int, std::string> values;
};

Attributes& attributes(const void* descriptor) { return *static_cast<Attributes*>(const_cast<void*>(descriptor)); }

struct Array {
  float operator[](int64_t index) const {
    return is_bfloat16 ? float(static_cast<const BFloat16*>(data)[index]) : static_cast<const float*>(data)[index];
  }
  void set(int64_t index, float value) const {
    if (is_bfloat16) static_cast<BFloat16*>(const_cast<void*>(data))[index] = BFloat16(value);
    if (!is_bfloat16) static_cast<float*>(const_cast<void*>(data))[index] = value;
  }

  const void* data;
  bool is_bfloat16;
};

constexpr size_t kWorkspaceBytes = 1000;

// Each library has two good kernels. The second needs workspace.
void account_for(int kernel, void* workspace) {
  if (kernel == 1) std::memset(workspace, 0x7f, kWorkspaceBytes);
  simulation().clock_ms += kernel == 1 ? simulation().second_choice_ms : 1;
  ++simulation().library_calls;
}

// ---- cuBLASLt

struct ColumnMajor : Array {
  ColumnMajor(const void* address, const Attributes& layout, bool transposed)
      : Array{address, layout.get<int32_t>(CUBLASLT_MATRIX_LAYOUT_TYPE) == CUDA_R_16BF},
        rows(layout.get<int64_t>(CUBLASLT_MATRIX_LAYOUT_ROWS)),
        columns(layout.get<int64_t>(CUBLASLT_MATRIX_LAYOUT_COLS)),
        batches(layout.get<int32_t>(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 1)),
        across(layout.get<int64_t>(CUBLASLT_MATRIX_LAYOUT_LD)),
        batch_stride(layout.get<int64_t>(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 0)) {
    if (across < rows) fail("cuBLASLt: a leading dimension is too small");
    if (transposed) std::swap(rows, columns), std::swap(down, across);
  }

  int64_t index(int64_t batch, int64_t row, int64_t column) const {
    return batch * batch_stride + row * down + column * across;
  }

  int64_t rows, columns, batches, down = 1, across, batch_stride;
};

cublasStatus_t matmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation, const void* alpha,
                      const void* a_data, cublasLtMatrixLayout_t a_layout, const void* b_data,
                      cublasLtMatrixLayout_t b_layout, const void* beta, const void* c_data,
                      cublasLtMatrixLayout_t c_layout, void* d_data, cublasLtMatrixLayout_t d_layout,
                      const cublasLtMatmulAlgo_t* algorithm, void* workspace, size_t workspace_bytes,
                      cudaStream_t stream) {
  const Attributes& settings = attributes(operation);
  const ColumnMajor a(a_data, attributes(a_layout), settings.get<int32_t>(CUBLASLT_MATMUL_DESC_TRANSA) == CUBLAS_OP_T);
  const ColumnMajor b(b_data, attributes(b_layout), settings.get<int32_t>(CUBLASLT_MATMUL_DESC_TRANSB) == CUBLAS_OP_T);
  const ColumnMajor c(c_data, attributes(c_layout), false), d(d_data, attributes(d_layout), false);
  const auto epilogue = settings.get<uint32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE);
  const Array bias{settings.get<void*>(CUBLASLT_MATMUL_DESC_BIAS_POINTER, nullptr), d.is_bfloat16};
  const int kernel = algorithm->data[0];
  if (a.rows != d.rows || b.columns != d.columns || a.columns != b.rows || a.is_bfloat16 != b.is_bfloat16 ||
      a.batches != d.batches || b.batches != d.batches || workspace_bytes < kernel * kWorkspaceBytes ||
      (bias.data != nullptr) != ((epilogue & CUBLASLT_EPILOGUE_BIAS) != 0)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  if (kernel >= 2 - simulation().broken_products) return CUBLAS_STATUS_EXECUTION_FAILED;
  const float scale = *static_cast<const float*>(alpha), keep = *static_cast<const float*>(beta);
  enqueue(stream, [=] {
    account_for(kernel, workspace);
    for (int64_t i = 0; i < d.batches * d.columns * d.rows; ++i) {
      const int64_t row = i % d.rows, column = i / d.rows % d.columns, batch = i / d.rows / d.columns;
      double sum = 0;
      for (int64_t k = 0; k < a.columns; ++k) sum += a[a.index(batch, row, k)] * b[b.index(batch, k, column)];
      sum = scale * sum + (keep != 0 ? keep * c[c.index(batch, row, column)] : 0) +
            (bias.data != nullptr ? bias[row] : 0);
      d.set(d.index(batch, row, column), (epilogue & CUBLASLT_EPILOGUE_RELU) != 0 && sum < 0 ? 0 : sum);
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}

// ---- cuDNN

// The heuristic's answers, best first. Those from 2 on must never run, though they would be the fastest.
enum Engine : int64_t { plain, with_workspace, nondeterministic, tf32 };
constexpr std::array kEngines = {nondeterministic, tf32, plain, with_workspace};

struct Image : Array {
  Image(const Attributes& tensor, const Attributes& pack)
      : Array{nullptr, tensor.get<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE) == CUDNN_DATA_BFLOAT16},
        sizes(tensor.all<int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS)),
        strides(tensor.all<int64_t>(CUDNN_ATTR_TENSOR_STRIDES)) {
    const auto ids = pack.all<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    for (size_t i = 0; i < ids.size(); ++i) {
      if (ids[i] != tensor.get<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID)) continue;
      data = pack.all<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).at(i);
    }
    if ((data == nullptr) != (tensor.get<char>(CUDNN_ATTR_TENSOR_IS_VIRTUAL) != 0))
      fail("cuDNN: a tensor has no address");
  }

  int64_t count() const { return sizes[0] * sizes[1] * sizes[2] * sizes[3]; }
  int64_t index(int64_t n, int64_t c, int64_t h, int64_t w) const {
    return n * strides[0] + c * strides[1] + h * strides[2] + w * strides[3];
  }

  std::vector<int64_t> sizes, strides;
};

struct Convolution {
  Convolution(const Attributes& operation, const Attributes& pack, std::array<int, 4> names, int written)
      : tensors{Image(operation.part(names[0]), pack), Image(operation.part(names[1]), pack),
                Image(operation.part(names[2]), pack)},
        target(written) {
    const Attributes& settings = operation.part(names[3]);
    padding = settings.all<int64_t>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
    stride = settings.all<int64_t>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
    dilation = settings.all<int64_t>(CUDNN_ATTR_CONVOLUTION_DILATIONS);
    if (settings.get<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) != CUDNN_CROSS_CORRELATION)
      fail("flipped");
  }

  std::vector<double> compute() const {
    const auto& [x, w, y] = tensors;
    std::vector<double> sums(tensors[target].count());
    const int64_t group_outputs = w.sizes[0] / (x.sizes[1] / w.sizes[1]), taps = w.sizes[2] * w.sizes[3];
    for (int64_t i = 0; i < y.count() * taps; ++i) {
      const int64_t s = i % w.sizes[3], r = i % taps / w.sizes[3], k = i / taps % y.sizes[1],
                    pixel = i / taps / y.sizes[1];
      const int64_t q = pixel % y.sizes[3], p = pixel / y.sizes[3] % y.sizes[2], n = pixel / y.sizes[3] / y.sizes[2];
      const int64_t row = p * stride[0] - padding[0] + r * dilation[0],
                    column = q * stride[1] - padding[1] + s * dilation[1];
      if (row < 0 || row >= x.sizes[2] || column < 0 || column >= x.sizes[3]) continue;
      std::array at = {x.index(n, k / group_outputs * w.sizes[1], row, column), w.index(k, 0, r, s),
                       y.index(n, k, p, q)};
      const int a = (target + 1) % 3, b = (target + 2) % 3;
      for (int64_t c = 0; c < w.sizes[1]; ++c, at[0] += x.strides[1], at[1] += w.strides[1]) {
        sums[at[target]] += tensors[a][at[a]] * tensors[b][at[b]];
      }
    }
    return sums;
  }

  std::array<Image, 3> tensors;
  int target;
  std::vector<int64_t> padding, stride, dilation;
};

Convolution read_convolution(const Attributes& operation, const Attributes& pack) {
  if (operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR) {
    return {operation,
            pack,
            {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
             CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC},
            2};
  }
  if (operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR) {
    return {operation,
            pack,
            {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC},
            0};
  }
  return {operation,
          pack,
          {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
           CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC},
          1};
}

cudaStream_t cudnn_stream = nullptr;

cudnnStatus_t execute(cudnnHandle_t /*handle*/, void* plan, void* variant_pack) {
  const Attributes &pack = attributes(variant_pack),
                   &engine = attributes(plan).part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
  const auto operations = engine.part(CUDNN_ATTR_ENGINE_OPERATION_GRAPH).all<void*>(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  const Convolution convolution = read_convolution(attributes(operations[0]), pack);
  Image output = convolution.tensors[convolution.target];
  std::vector<std::optional<Image>> epilogue;  // what is added, or nothing for ReLU
  for (size_t i = 1; i < operations.size(); ++i) {
    const Attributes& operation = attributes(operations[i]);
    const auto mode = operation.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR)
                          .get<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE);
    epilogue.emplace_back();
    if (mode == CUDNN_POINTWISE_ADD)
      epilogue.back().emplace(operation.part(CUDNN_ATTR_OPERATION_POINTWISE_BDESC), pack);
    output = Image(operation.part(CUDNN_ATTR_OPERATION_POINTWISE_YDESC), pack);
  }
  const auto kernel = engine.get<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
  const bool spoils = kernel == nondeterministic || (kernel == tf32 && !output.is_bfloat16);
  enqueue(cudnn_stream, [=, workspace = pack.get<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE)] {
    account_for(kernel, workspace);
    // Half of all fused problems run faster apart, so that both ways are tested.
    simulation().clock_ms += spoils ? -0.9 : !epilogue.empty() && output.sizes[2] % 2 == 0 ? 0.1 : 0;
    const std::vector<double> sums = convolution.compute();
    for (int64_t i = 0; i < output.count(); ++i) {
      double value = spoils ? 0 : sums[i];
      for (const auto& term : epilogue) value = term ? value + (*term)[i % term->count()] : std::max(value, 0.0);
      output.set(i, value);
    }
  });
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t get_attribute(void* descriptor, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t /*type*/,
                            int64_t most, int64_t* count, void* values) {
  const Attributes& source = attributes(descriptor);
  const auto part = [&](int64_t i) -> Attributes& { return attributes(static_cast<void**>(values)[i]); };
  *count = 1;
  if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
    *count = simulation().libraries_refuse ? 0 : kEngines.size();
    for (int64_t i = 0; i < std::min(most, *count); ++i) {
      part(i).values[CUDNN_ATTR_ENGINE_OPERATION_GRAPH] = source.values.at(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
      part(i).set(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, &kEngines[i], sizeof(Engine));
      part(i).finalized = true;
    }
  } else if (name == CUDNN_ATTR_ENGINECFG_ENGINE) {
    part(0) = source;
  } else if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE) {
    const auto engine = source.get<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
    *count = engine >= nondeterministic ? 1 : 0;
    *static_cast<cudnnBackendNumericalNote_t*>(values) =
        engine == tf32 ? CUDNN_NUMERICAL_NOTE_TENSOR_CORE : CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC;
  } else if (name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) {
    const auto engine =
        source.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).get<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
    *static_cast<int64_t*>(values) = engine == with_workspace ? kWorkspaceBytes : 0;
  } else {
    *count = 0;
  }
  return source.finalized ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED;
}

cudnnStatus_t set_attribute(void* descriptor, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                            int64_t count, const void* values) {
  const bool is_wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_DOUBLE || type == CUDNN_TYPE_VOID_PTR ||
                       type == CUDNN_TYPE_HANDLE || type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
  attributes(descriptor).set(name, values, count * (is_wide ? 8 : type == CUDNN_TYPE_BOOLEAN ? 1 : 4));
  for (int64_t i = 0; type == CUDNN_TYPE_BACKEND_DESCRIPTOR && i < count; ++i) {
    if (!attributes(static_cast<void* const*>(values)[i]).finalized) return CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED;
  }
  return attributes(descriptor).finalized ? CUDNN_STATUS_BAD_PARAM : CUDNN_STATUS_SUCCESS;
}

}  // namespace

SymbolTable simulated_cublas() {
  static constexpr auto kOk = CUBLAS_STATUS_SUCCESS;
  const auto create = []<typename Opaque>(Opaque** descriptor, auto... /*ignored*/) {
    return *descriptor = reinterpret_cast<Opaque*>(new Attributes), kOk;
  };
  const auto destroy = [](auto descriptor) { return delete &attributes(descriptor), kOk; };
  const auto set = [](auto descriptor, auto name, const void* value, size_t bytes) {
    return attributes(descriptor).set(name, value, bytes), kOk;
  };
  SymbolTable table;
  SIMULATE(table, cublasLtGetVersion, []() -> size_t { return 1; });
  SIMULATE(table, cublasLtGetStatusString, [](cublasStatus_t /*status*/) { return "simulated error"; });
  SIMULATE(table, cublasLtCreate, [](cublasLtHandle_t* /*handle*/) { return kOk; });
  SIMULATE(table, cublasLtMatmulDescCreate,
           [](cublasLtMatmulDesc_t* operation, cublasComputeType_t sums, cudaDataType_t scales) {
             *operation = reinterpret_cast<cublasLtMatmulDesc_t>(new Attributes);
             return sums == CUBLAS_COMPUTE_32F && scales == CUDA_R_32F ? kOk : CUBLAS_STATUS_INVALID_VALUE;
           });
  SIMULATE(table, cublasLtMatmulPreferenceCreate, create);
  SIMULATE(table, cublasLtMatrixLayoutCreate,
           [](cublasLtMatrixLayout_t* layout, cudaDataType type, uint64_t rows, uint64_t columns, int64_t pitch) {
             auto* made = new Attributes;
             made->set(CUBLASLT_MATRIX_LAYOUT_TYPE, &type, sizeof type);
             made->set(CUBLASLT_MATRIX_LAYOUT_ROWS, &rows, sizeof rows);
             made->set(CUBLASLT_MATRIX_LAYOUT_COLS, &columns, sizeof columns);
             made->set(CUBLASLT_MATRIX_LAYOUT_LD, &pitch, sizeof pitch);
             return *layout = reinterpret_cast<cublasLtMatrixLayout_t>(made), kOk;
           });
  SIMULATE(table, cublasLtMatmulDescDestroy, destroy);
  SIMULATE(table, cublasLtMatrixLayoutDestroy, destroy);
  SIMULATE(table, cublasLtMatmulPreferenceDestroy, destroy);
  SIMULATE(table, cublasLtMatmulDescSetAttribute, set);
  SIMULATE(table, cublasLtMatrixLayoutSetAttribute, set);
  SIMULATE(table, cublasLtMatmulPreferenceSetAttribute, set);
  SIMULATE(table, cublasLtMatmulAlgoGetHeuristic,
           [](auto /*handle*/, auto /*operation*/, auto /*a*/, auto /*b*/, auto /*c*/, auto /*d*/, auto /*wishes*/,
              int /*most*/, cublasLtMatmulHeuristicResult_t* results, int* count) {
             if (simulation().libraries_refuse) return CUBLAS_STATUS_NOT_SUPPORTED;
             for (const uint64_t i : {0, 1})
               results[i] = {.algo = {{i}}, .workspaceSize = i * kWorkspaceBytes, .state = kOk};
             return *count = 2, kOk;
           });
  SIMULATE(table, cublasLtMatmul, matmul);
  return table;
}

SymbolTable simulated_cudnn() {
  static constexpr auto kOk = CUDNN_STATUS_SUCCESS;
  SymbolTable table;
  SIMULATE(table, cudnnGetVersion, []() -> size_t { return 1; });
  SIMULATE(table, cudnnGetErrorString, [](cudnnStatus_t /*status*/) { return "simulated error"; });
  SIMULATE(table, cudnnGetLastErrorString, [](char* /*message*/, size_t /*size*/) {});
  SIMULATE(table, cudnnCreate, [](cudnnHandle_t* /*handle*/) { return kOk; });
  SIMULATE(table, cudnnSetStream,
           [](cudnnHandle_t /*handle*/, cudaStream_t stream) { return cudnn_stream = stream, kOk; });
  SIMULATE(table, cudnnBackendCreateDescriptor, [](cudnnBackendDescriptorType_t type, void** descriptor) {
    return *descriptor = new Attributes{type}, kOk;
  });
  SIMULATE(table, cudnnBackendDestroyDescriptor, [](void* descriptor) { return delete &attributes(descriptor), kOk; });
  SIMULATE(table, cudnnBackendFinalize, [](void* descriptor) { return attributes(descriptor).finalized = true, kOk; });
  SIMULATE(table, cudnnBackendSetAttribute, set_attribute);
  SIMULATE(table, cudnnBackendGetAttribute, get_attribute);
  SIMULATE(table, cudnnBackendExecute, execute);
  return table;
}

}  // namespace fovea::testing
