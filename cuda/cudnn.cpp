// Convolutions by cuDNN's graph API. It uses only engines that give the same bits every time, and that keep float32 as
// it is.

#include <cudnn.h>

#include <cfloat>

#include "fovea/cuda/planner.h"

namespace fovea::cuda {

struct Cudnn final : Library {
  explicit Cudnn(Symbols symbols) : Library(std::move(symbols)) { cudnnCreate(&handle); }

  FOVEA_IMPORT(cudnnGetVersion);
  FOVEA_IMPORT(cudnnGetErrorString);
  FOVEA_IMPORT(cudnnGetLastErrorString);
  FOVEA_IMPORT(cudnnCreate);
  FOVEA_IMPORT(cudnnSetStream);
  FOVEA_IMPORT(cudnnBackendCreateDescriptor);
  FOVEA_IMPORT(cudnnBackendDestroyDescriptor);
  FOVEA_IMPORT(cudnnBackendSetAttribute);
  FOVEA_IMPORT(cudnnBackendGetAttribute);
  FOVEA_IMPORT(cudnnBackendFinalize);
  FOVEA_IMPORT(cudnnBackendExecute);

  std::string explain(int status) const override {
    std::array<char, 1024> detail{};
    cudnnGetLastErrorString.unchecked(detail.data(), detail.size());
    return fmt::format("{} {}", cudnnGetErrorString.unchecked(static_cast<cudnnStatus_t>(status)), detail.data());
  }

  cudnnHandle_t handle = nullptr;
};

namespace {

// How the library is told the type of an attribute's values.
constexpr auto tag(int64_t /*value*/) { return CUDNN_TYPE_INT64; }
constexpr auto tag(float /*value*/) { return CUDNN_TYPE_FLOAT; }
constexpr auto tag(double /*value*/) { return CUDNN_TYPE_DOUBLE; }
constexpr auto tag(bool /*value*/) { return CUDNN_TYPE_BOOLEAN; }
constexpr auto tag(void* /*value*/) { return CUDNN_TYPE_VOID_PTR; }
constexpr auto tag(cudnnHandle_t /*value*/) { return CUDNN_TYPE_HANDLE; }
constexpr auto tag(cudnnDataType_t /*value*/) { return CUDNN_TYPE_DATA_TYPE; }
constexpr auto tag(cudnnConvolutionMode_t /*value*/) { return CUDNN_TYPE_CONVOLUTION_MODE; }
constexpr auto tag(cudnnPointwiseMode_t /*value*/) { return CUDNN_TYPE_POINTWISE_MODE; }
constexpr auto tag(cudnnBackendHeurMode_t /*value*/) { return CUDNN_TYPE_HEUR_MODE; }
constexpr auto tag(cudnnBackendNumericalNote_t /*value*/) { return CUDNN_TYPE_NUMERICAL_NOTE; }
constexpr auto tag(cudnnBackendBehaviorNote_t /*value*/) { return CUDNN_TYPE_BEHAVIOR_NOTE; }

// The names that each pass gives to the same things.
struct PassNames {
  const char* label;
  cudnnBackendDescriptorType_t operation;
  cudnnBackendAttributeName_t image, weight, result, convolution, alpha, beta;
  std::array<int, 3> operands;  // where the step has the forward pass's image, weight and result
};
constexpr int kOutput = -1;
constexpr std::array<PassNames, 3> kPasses = {{
    {"forward",
     CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
     {0, 1, kOutput}},
    {"input gradient",
     CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
     {kOutput, 1, 0}},
    {"weight gradient",
     CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
     {0, kOutput, 1}},
}};

const PassNames& names_of(const ConvProblem& problem) { return kPasses[static_cast<int>(problem.pass)]; }

// Which engines are looked at. Those that compile at run time take about a second each to build.
struct Search {
  cudnnBackendHeurMode_t mode;
  size_t engines;
  bool may_compile;
  int64_t workspace_bytes;
};
constexpr std::array<Search, 3> kSearches = {{{CUDNN_HEUR_MODE_A, 10, false, int64_t{128} << 20},
                                              {CUDNN_HEUR_MODE_A, 3, true, INT64_MAX},
                                              {CUDNN_HEUR_MODE_FALLBACK, 10, true, INT64_MAX}}};

// A shared handle to one of the library's descriptors. It, and any later copy, keeps alive those that it
// was given.
class Descriptor {
 public:
  using Attribute = cudnnBackendAttributeName_t;

  Descriptor(const Cudnn& api, cudnnBackendDescriptorType_t type)
      : api_(&api),
        raw_(make_owned([&](void** made) { api.cudnnBackendCreateDescriptor(type, made); },
                        api.cudnnBackendDestroyDescriptor)) {}

  cudnnBackendDescriptor_t raw() const { return raw_.get(); }

  template <typename T>
  Descriptor& set(Attribute name, T value) {
    api_->cudnnBackendSetAttribute(raw(), name, tag(value), 1, &value);
    return *this;
  }
  template <typename T>
  Descriptor& set_all(Attribute name, const std::vector<T>& values) {
    api_->cudnnBackendSetAttribute(raw(), name, tag(T{}), values.size(), values.data());
    return *this;
  }
  Descriptor& attach(Attribute name, const std::vector<Descriptor>& parts) {
    api_->cudnnBackendSetAttribute(raw(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, parts.size(), raws(parts).data());
    parts_.insert(parts_.end(), parts.begin(), parts.end());
    return *this;
  }

  Descriptor& finalize() {
    api_->cudnnBackendFinalize(raw());
    return *this;
  }
  // For descriptors whose finalisation is the library's way to say whether it can do something.
  bool accepted() const { return api_->cudnnBackendFinalize.unchecked(raw()) == CUDNN_STATUS_SUCCESS; }

  template <typename T>
  std::vector<T> get(Attribute name, int64_t most) const {
    std::vector<T> values(most);
    int64_t count = 0;
    api_->cudnnBackendGetAttribute(raw(), name, tag(T{}), most, &count, values.data());
    values.resize(std::min(count, most));
    return values;
  }
  int64_t count_parts(Attribute name) const {
    int64_t count = 0;
    api_->cudnnBackendGetAttribute(raw(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, &count, nullptr);
    return count;
  }
  // The library fills descriptors that the caller makes.
  std::vector<Descriptor> get_parts(Attribute name, cudnnBackendDescriptorType_t type, int64_t most) const {
    std::vector<Descriptor> parts;
    for (int64_t i = 0; i < most; ++i) parts.emplace_back(*api_, type).parts_ = {*this};
    int64_t count = 0;
    if (most > 0)
      api_->cudnnBackendGetAttribute(raw(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, &count, raws(parts).data());
    parts.erase(parts.begin() + std::min(count, most), parts.end());
    return parts;
  }

 private:
  static std::vector<void*> raws(const std::vector<Descriptor>& parts) { return mapped(parts, &Descriptor::raw); }

  const Cudnn* api_;
  std::vector<Descriptor> parts_;  // destroyed after the descriptor that refers to them
  std::shared_ptr<void> raw_;
};

// A convolution as the library sees it, with or without its epilogue. A tensor's id is its position among the step's
// operands, plus one.
class OperationGraph {
 public:
  OperationGraph(const Cudnn& api, const Step& step, const ConvProblem& problem, bool with_epilogue)
      : api_(api),
        dtype_(step.output_specs[0].dtype),
        output_(step.input_specs.size()),
        graph_(api_, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR) {
    const ConvGeometry& sizes = problem.geometry;
    const PassNames& names = names_of(problem);
    const Shape result_shape = sizes.output_shape();
    Descriptor result = with_epilogue ? intermediate(result_shape) : operand(result_shape, names.operands[2]);
    operations_.push_back(Descriptor(api_, names.operation)
                              .attach(names.image, {operand(sizes.input_shape(), names.operands[0])})
                              .attach(names.weight, {operand(sizes.weight_shape(), names.operands[1])})
                              .attach(names.result, {result})
                              .attach(names.convolution, {convolution(sizes)})
                              .set(names.alpha, 1.0F)
                              .set(names.beta, 0.0F)
                              .finalize());
    if (with_epilogue) {
      // The library's ready-made engines know the pattern in this order only.
      const bool relu = problem.epilogue.activation == Activation::relu;
      const auto add = [&](const Descriptor& term, const Descriptor& sum) {
        append_pointwise(CUDNN_POINTWISE_ADD, {result, term}, sum);
        result = sum;
      };
      if (problem.epilogue.residual)
        add(operand(result_shape, problem.epilogue.residual_index()), intermediate(result_shape));
      const Descriptor bias = operand({1, 1, 1, sizes.out_channels}, 2), output = operand(result_shape, kOutput);
      add(bias, relu ? intermediate(result_shape) : output);
      if (relu) append_pointwise(CUDNN_POINTWISE_RELU_FWD, {result}, output);
    }
    graph_.attach(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations_).set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, api_.handle);
    // A fused pattern may be unknown to the library, but a bare convolution that it refuses is described wrongly.
    if (!with_epilogue) graph_.finalize();
    supported_ = !with_epilogue || graph_.accepted();
  }

  void list(const Search& search, const std::optional<Launch>& afterwards, std::vector<Candidate>& candidates) const {
    if (!supported_) return;
    Descriptor heuristic(api_, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristic.attach(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {graph_}).set(CUDNN_ATTR_ENGINEHEUR_MODE, search.mode);
    if (!heuristic.accepted()) return;
    size_t listed = 0;
    for (const Descriptor& configuration :
         heuristic.get_parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                             heuristic.count_parts(CUDNN_ATTR_ENGINEHEUR_RESULTS))) {
      if (!is_allowed(configuration, search)) continue;
      candidates.emplace_back(
          [*this, configuration, search, afterwards] { return build(configuration, search, afterwards); });
      if (++listed == search.engines) break;
    }
  }

 private:
  // Sizes go in the order N, C, H, W, and the strides make them channels-last. Groups follow from the weight's sizes.
  Descriptor tensor(const Shape& shape, int64_t id, DType dtype, bool is_virtual) const {
    const Strides strides = contiguous_strides(shape);
    return Descriptor(api_, CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        .set(CUDNN_ATTR_TENSOR_DATA_TYPE, dtype == DType::bfloat16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT)
        .set_all<int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS, {shape[0], shape[3], shape[1], shape[2]})
        .set_all<int64_t>(CUDNN_ATTR_TENSOR_STRIDES, {strides[0], strides[3], strides[1], strides[2]})
        .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
        .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, int64_t{32})
        .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, is_virtual)
        .finalize();
  }

  Descriptor operand(const Shape& shape, int position) {
    ids_.push_back((position == kOutput ? output_ : position) + 1);
    return tensor(shape, ids_.back(), dtype_, false);
  }

  Descriptor intermediate(const Shape& shape) { return tensor(shape, next_virtual_id_++, DType::float32, true); }

  Descriptor convolution(const ConvOptions& options) const {
    return Descriptor(api_, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
        .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_DATA_FLOAT)
        .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CROSS_CORRELATION)
        .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, int64_t{2})
        .set_all<int64_t>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {options.padding.height, options.padding.width})
        .set_all<int64_t>(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {options.padding.height, options.padding.width})
        .set_all<int64_t>(CUDNN_ATTR_CONVOLUTION_DILATIONS, {options.dilation.height, options.dilation.width})
        .set_all<int64_t>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {options.stride.height, options.stride.width})
        .finalize();
  }

  void append_pointwise(cudnnPointwiseMode_t mode, const std::vector<Descriptor>& inputs, const Descriptor& output) {
    Descriptor function(api_, CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    function.set(CUDNN_ATTR_POINTWISE_MODE, mode).set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_DATA_FLOAT);
    if (mode == CUDNN_POINTWISE_RELU_FWD) {
      function.set(CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP, 0.0)
          .set(CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP, double{FLT_MAX})
          .set(CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP_SLOPE, 0.0);
    }
    Descriptor operation(api_, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    operation.attach(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, {function.finalize()})
        .attach(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, {inputs[0]})
        .attach(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, {output})
        .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, 1.0F)
        .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, 1.0F);
    if (inputs.size() > 1) operation.attach(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, {inputs[1]});
    operations_.push_back(operation.finalize());
  }

  bool is_allowed(const Descriptor& configuration, const Search& search) const {
    const Descriptor engine =
        configuration.get_parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
    for (const auto note :
         engine.get<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT)) {
      // On float32, tensor cores mean TF32. The remaining notes name a loss of precision or of determinism.
      const bool harmless = note == CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP ||
                            (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && dtype_ == DType::bfloat16);
      if (!harmless) return false;
    }
    const auto behaviour =
        engine.get<cudnnBackendBehaviorNote_t>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
    return search.may_compile || std::ranges::count(behaviour, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0;
  }

  std::optional<Work> build(const Descriptor& configuration, const Search& search,
                            const std::optional<Launch>& afterwards) const {
    Descriptor plan(api_, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    plan.attach(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {configuration})
        .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, api_.handle);
    if (!plan.accepted()) return std::nullopt;
    const int64_t workspace = plan.get<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, 1).at(0);
    if (workspace > search.workspace_bytes) return std::nullopt;

    const auto call = [&api = api_, ids = ids_, scratch = output_ + 1, plan](Operands operands, CUstream stream) {
      const std::vector<void*> addresses = mapped(ids, [&](int64_t id) { return operands[id - 1]; });
      Descriptor pack(api, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
      pack.set_all(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, addresses)
          .set_all(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
          .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, operands[scratch])
          .finalize();
      api.cudnnSetStream(api.handle, stream);
      api.cudnnBackendExecute(api.handle, plan.raw(), pack.raw());
    };
    return Work{.call = call, .launch = afterwards, .scratch_bytes = size_t(workspace)};
  }

  const Cudnn& api_;
  DType dtype_;
  int output_;
  Descriptor graph_;
  std::vector<Descriptor> operations_;
  std::vector<int64_t> ids_;
  int64_t next_virtual_id_ = 100;
  bool supported_;
};

}  // namespace

const Cudnn& Planner::cudnn() {
  if (!cudnn_) cudnn_ = std::make_shared<Cudnn>(gpu.platform.open(fmt::format("libcudnn.so.{}", CUDNN_MAJOR)));
  return *cudnn_;
}

bool cudnn_can_fuse(const ConvProblem& problem) {
  const Epilogue& epilogue = problem.epilogue;
  return problem.pass == ConvProblem::Pass::forward && epilogue.bias &&
         (epilogue.activation == Activation::relu || epilogue == Epilogue{.bias = true});
}

std::optional<Work> plan_with_cudnn(Planner& planner, const Step& step, const ConvProblem& problem,
                                    const std::optional<Launch>& finish) {
  const Cudnn& api = planner.cudnn();
  for (size_t round = 0; round < kSearches.size(); ++round) {
    const std::string name =
        fmt::format("cuDNN {}, search {}: {} {} {}", api.cudnnGetVersion.unchecked(), round, names_of(problem).label,
                    *Convolution(problem.geometry, problem.epilogue).attributes(), step.output_specs[0].dtype);
    std::optional<Work> work = planner.tuner.fastest(name, step, [&] {
      std::vector<Candidate> candidates;
      OperationGraph(api, step, problem, false).list(kSearches[round], finish, candidates);
      if (round == 0 && cudnn_can_fuse(problem))
        OperationGraph(api, step, problem, true).list(kSearches[0], std::nullopt, candidates);
      return candidates;
    });
    if (work) return work;
  }
  return std::nullopt;
}

}  // namespace fovea::cuda
