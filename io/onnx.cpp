#include "fovea/io/onnx.h"

#include <algorithm>
#include <numbers>
#include <unordered_map>
#include <unordered_set>

#include "fovea/io/state.h"
#include "fovea/ops/ops.h"
#include "fovea/tensor/node.h"

// Every value of rank 4 is kept channels-first, so that only a change of rank or order needs a Transpose.

namespace fovea {
namespace {

// The batch size of the trace: a large prime, so that the sizes that grow with the batch are known as its multiples.
constexpr int64_t kBatch = 1'000'003;
const Axes kToChannelsFirst = {0, 3, 1, 2}, kToChannelsLast = {0, 2, 3, 1};
constexpr int64_t kFloatType = 1, kBoolType = 9;

using Names = std::vector<std::string>;

bool grows(int64_t size) { return size != 0 && size % kBatch == 0; }
bool grows(const Shape& shape) {
  return std::any_of(shape.begin(), shape.end(), [](int64_t size) { return grows(size); });
}
int64_t onnx_axis(int64_t axis, int rank) { return rank == 4 ? kToChannelsLast[axis] : axis; }

Shape declared(Shape shape) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (grows(shape[axis]) && shape[axis] != kBatch)
      fail("ONNX export: an output's size may not be a multiple of the batch's");
    if (shape[axis] == kBatch) shape[axis] = -1;
  }
  return channels_first(shape);
}

// The scalar functions that opset 17 lacks.
Tensor in_simpler_functions(const Pointwise& pointwise, const Tensor& x) {
  if (pointwise.is("rsqrt")) return 1 / sqrt(x);
  if (pointwise.is("log1p")) return log(1 + x);
  if (pointwise.is("is_finite")) return equal(x * 0, 0);
  if (pointwise.is("gelu")) return x * (erf(x / std::numbers::sqrt2) + 1) * 0.5;  // as runtimes recognise it
  return {};
}

class Exporter {
 public:
  Exporter(OnnxGraph& graph, const Tensor& input, std::string name) : graph_(graph), input_name_(std::move(name)) {
    graph.add_input(input_name_, declared(input.shape()));
    varying_[input.value()] = input_name_;
    seen_.insert(input.value().node);
  }

  // Adds the nodes that vary with the input. All others become constants.
  std::string convert(const Tensor& output) {
    const auto seen = [&](const Node& node) { return seen_.contains(const_cast<Node&>(node).shared_from_this()); };
    for (Node* node : ancestors({output}, seen)) {
      if (!seen_.insert(node->shared_from_this()).second || !varies(*node)) continue;
      const Scope scope = Scope::resume(node->scope);
      const Names names = convert_node(*node);
      if (names.size() != node->outputs.size()) refuse(*node, "gave the wrong number of outputs");
      for (size_t i = 0; i < names.size(); ++i) varying_[node->output(i)] = names[i];
    }
    return name_of(output);
  }

 private:
  [[noreturn]] static void refuse(const Node& node, const char* reason) {
    fail("ONNX export: {}{}{} {}", node.primitive->name(), *node.scope != 0 ? " in " : "", node.scope, reason);
  }

  bool varies(const Node& node) const {
    return std::any_of(node.inputs.begin(), node.inputs.end(), [&](const Value& x) { return varying_.contains(x); }) ||
           (node.primitive && grows(node.outputs[0].shape));
  }

  std::string name_of(const Tensor& x) {
    if (const auto found = varying_.find(x.value()); found != varying_.end()) return found->second;
    std::string& name = constants_[x.value()];
    if (name.empty()) name = graph_.constant(x.rank() == 4 ? permute(x, kToChannelsFirst) : x);
    return name;
  }
  Names names_of(const Tensors& tensors) {
    Names names;
    for (const Tensor& x : tensors) names.push_back(name_of(x));
    return names;
  }
  // For broadcasting against a result of `rank`, whose axes may be in another order.
  std::string aligned(const Tensor& x, int rank) {
    if (x.rank() == rank || x.rank() == 0 || rank < 4) return name_of(x);
    Shape shape;
    while (shape.rank() + x.rank() < rank) shape.push_back(1);
    for (const int64_t size : x.shape()) shape.push_back(size);
    return convert(reshape(x, shape));
  }

  // To and from Fovea's order of axes.
  std::string transposed(const std::string& name, int rank, const Axes& order) {
    return rank == 4 ? graph_.add("Transpose", {name}, {{"perm", order}}) : name;
  }
  std::string plain(const Tensor& x) { return transposed(name_of(x), x.rank(), kToChannelsLast); }
  std::string from_plain(const std::string& name, int rank) { return transposed(name, rank, kToChannelsFirst); }

  // An int64 list, computed from the batch size where it depends on it.
  std::string sizes(const Shape& shape) {
    if (!grows(shape)) return graph_.integers(shape);
    if (batch_.empty()) batch_ = graph_.add("Shape", {input_name_}, {{"end", int64_t{1}}});
    Names parts;
    for (const int64_t size : shape) {
      parts.push_back(size == kBatch ? batch_
                      : grows(size)  ? graph_.add("Mul", {batch_, graph_.integers({size / kBatch})})
                                     : graph_.integers({size}));
    }
    return graph_.add("Concat", parts, {{"axis", int64_t{0}}});
  }

  Names convert_node(const Node& node) {
    const Tensors inputs = node.input_tensors();
    if (const auto* own = node.as<OnnxRule>()) return own->to_onnx(graph_, names_of(inputs));
    if (std::string name = apply_rule(node, inputs); !name.empty()) return {name};
    Names names;
    for (const Tensor& output : node.primitive->definition(inputs)) names.push_back(convert(output));
    if (names.empty()) refuse(node, "has neither an ONNX rule nor a definition");
    return names;
  }

  // Empty if there is none.
  std::string apply_rule(const Node& node, const Tensors& x) {
    const Shape& shape = node.outputs[0].shape;
    const int rank = shape.rank();
    if (!is_floating(node.outputs[0].dtype)) refuse(node, "gives integers, and the model is float32 throughout");
    if (const auto* op = node.as<Pointwise>()) return pointwise(*op, x, rank);
    if (const auto* op = node.as<ImageConvolution>()) return convolution(*op, x);
    if (const auto* op = node.as<Resample>()) return resample(*op, x[0], shape);
    if (const auto* op = node.as<AffineWarp>(); op != nullptr && !op->transposed) return warp(x[0], x[1]);
    if (const auto* op = node.as<Reduce>()) {
      Axes axes;
      for (const int64_t axis : op->axes) {
        if (grows(x[0].size(axis))) refuse(node, "reduces over the batch, whose size must stay open");
        axes.push_back(onnx_axis(axis, rank));
      }
      if (axes.rank() == 0) return name_of(x[0]);
      if (op->reduction == Reduction::max) return graph_.add("ReduceMax", {name_of(x[0])}, {{"axes", axes}});
      return graph_.add("ReduceSum", {name_of(x[0]), graph_.integers(axes)});
    }
    if (const auto* op = node.as<MaxPool>()) {
      const int64_t kernel = op->options.kernel, stride = op->options.stride, pad = op->options.padding;
      return graph_.add("MaxPool", names_of(x),
                        {{"kernel_shape", Shape{kernel, kernel}},
                         {"strides", Shape{stride, stride}},
                         {"pads", Shape{pad, pad, pad, pad}}});
    }
    if (const auto* op = node.as<Matmul>()) {
      const auto operand = [&](const Tensor& side, bool turn) {
        const Tensor turned = turn ? transpose(side) : side;
        return transposed(convert(turned), rank, kToChannelsLast);
      };
      return from_plain(
          graph_.add("MatMul", {operand(x[0], op->options.transpose_a), operand(x[1], op->options.transpose_b)}), rank);
    }
    return view(node, x, shape);
  }

  std::string view(const Node& node, const Tensors& x, const Shape& shape) {
    const int rank = shape.rank();
    if (const auto* op = node.as<Concat>()) {
      if (shape[op->axis] > kBatch && !grows(shape[op->axis]))
        refuse(node, "extends the batch, whose size must stay open");
      return graph_.add("Concat", names_of(x), {{"axis", onnx_axis(op->axis, rank)}});
    }
    if (const auto* op = node.as<Permute>()) {
      return from_plain(graph_.add("Transpose", {plain(x[0])}, {{"perm", op->order}}), rank);
    }
    if (const auto* op = node.as<Slice>()) {
      const bool cuts_batch = grows(x[0].size(op->axis)) && (op->start % kBatch != 0 || op->stop % kBatch != 0);
      if (cuts_batch) refuse(node, "cuts the batch, whose size must stay open");
      return graph_.add("Slice",
                        {name_of(x[0]), sizes({op->start}), sizes({op->stop}), sizes({onnx_axis(op->axis, rank)})});
    }
    if (node.as<Reshape>() != nullptr) {
      if (shape == x[0].shape()) return name_of(x[0]);
      return from_plain(graph_.add("Reshape", {plain(x[0]), sizes(shape)}, {{"allowzero", int64_t{1}}}), rank);
    }
    if (node.as<Broadcast>() != nullptr)
      return graph_.add("Expand", {aligned(x[0], rank), sizes(channels_first(shape))});
    if (const auto* op = node.as<Constant>()) {
      return graph_.add("Expand", {graph_.constant(full({}, op->value)), sizes(channels_first(shape))});
    }
    return {};
  }

  std::string pointwise(const Pointwise& op, const Tensors& x, int rank) {
    static const std::map<std::string, std::string> kOps = {
        {"add", "Add"},     {"subtract", "Sub"}, {"multiply", "Mul"},    {"divide", "Div"},
        {"negate", "Neg"},  {"maximum", "Max"},  {"minimum", "Min"},     {"pow", "Pow"},
        {"abs", "Abs"},     {"floor", "Floor"},  {"sqrt", "Sqrt"},       {"exp", "Exp"},
        {"log", "Log"},     {"sin", "Sin"},      {"cos", "Cos"},         {"tanh", "Tanh"},
        {"erf", "Erf"},     {"relu", "Relu"},    {"sigmoid", "Sigmoid"}, {"softplus", "Softplus"},
        {"prelu", "PRelu"}, {"where", "Where"},  {"less", "Less"},       {"less_equal", "LessOrEqual"},
        {"equal", "Equal"}};
    if (op.is("cast")) return name_of(x[0]);
    if (const Tensor simpler = in_simpler_functions(op, x[0]); simpler.defined()) return convert(simpler);
    if (!kOps.contains(op.name())) return {};
    Names inputs;
    for (const Tensor& operand : x) inputs.push_back(aligned(operand, rank));
    if (op.is("where")) inputs[0] = graph_.add("Cast", {inputs[0]}, {{"to", kBoolType}});
    const std::string result = graph_.add(kOps.at(op.name()), inputs);
    const bool is_condition = op.is("less") || op.is("less_equal") || op.is("equal");
    return is_condition ? graph_.add("Cast", {result}, {{"to", kFloatType}}) : result;
  }

  std::string convolution(const ImageConvolution& op, const Tensors& x) {
    if (op.epilogue != Epilogue{.bias = op.epilogue.bias}) return {};
    const ConvGeometry& g = op.geometry;
    OnnxGraph::Attributes attributes = {{"kernel_shape", Shape{g.kernel_height, g.kernel_width}},
                                        {"strides", Shape{g.stride, g.stride}},
                                        {"pads", Shape{g.padding, g.padding, g.padding, g.padding}},
                                        {"dilations", Shape{g.dilation, g.dilation}},
                                        {"group", int64_t{g.groups}}};
    if (!op.transposed()) return graph_.add("Conv", names_of(x), attributes);
    const auto left_over = [&](int64_t size, int64_t kernel) {
      return (size + 2 * g.padding - g.dilation * (kernel - 1) - 1) % g.stride;
    };
    attributes["output_padding"] =
        Shape{left_over(g.in_height, g.kernel_height), left_over(g.in_width, g.kernel_width)};
    return graph_.add("ConvTranspose", names_of(x), attributes);
  }

  std::string resample(const Resample& op, const Tensor& x, const Shape& shape) {
    if (op.filter == Resample::Filter::bilinear && !op.transposed) {
      return graph_.add("Resize", {name_of(x), "", "", sizes(channels_first(shape))},
                        {{"mode", "linear"}, {"coordinate_transformation_mode", "half_pixel"}});
    }
    const auto matrix = [&](int axis) {
      const AxisWeights sparse = op.weights(x.size(axis), shape[axis]);
      std::vector<float> dense(shape[axis] * x.size(axis));
      for (int64_t row = 0; row < shape[axis]; ++row) {
        for (int i = sparse.first[row]; i < sparse.first[row + 1]; ++i) {
          dense[row * x.size(axis) + sparse.source[i]] += static_cast<float>(sparse.weight[i]);
        }
      }
      return Tensor::from(dense, {shape[axis], x.size(axis)});
    };
    const std::string rows = graph_.add("MatMul", {graph_.constant(matrix(1)), name_of(x)});
    return graph_.add("MatMul", {rows, graph_.constant(transpose(matrix(2)))});
  }

  std::string warp(const Tensor& images, const Tensor& matrices) {
    const int64_t height = images.size(1), width = images.size(2);
    std::vector<float> centres;
    for (int64_t y = 0; y < height; ++y) {
      for (int64_t x = 0; x < width; ++x)
        centres.insert(centres.end(), {(2.F * x + 1) / width - 1, (2.F * y + 1) / height - 1, 1});
    }
    const Tensor points = matmul(Tensor::from(centres, {height * width, 3}), matrices, {.transpose_b = true});
    const std::string grid = graph_.add("Reshape", {convert(points), sizes(images.shape().with(3, 2))});
    return graph_.add("GridSample", {name_of(images), grid});
  }

  OnnxGraph& graph_;
  std::string input_name_, batch_;
  std::unordered_set<std::shared_ptr<Node>> seen_;
  std::unordered_map<Value, std::string> varying_, constants_;
};

}  // namespace

void export_onnx(const std::filesystem::path& path, const std::function<Tensor(const Tensor&)>& function,
                 const Shape& sample_shape, const OnnxOptions& options) {
  OnnxGraph graph;
  Shape shape = {kBatch};
  for (const int64_t size : sample_shape) shape.push_back(size);
  const Tensor input = make_leaf({shape}), output = function(input);
  graph.add_output(options.output_name, Exporter(graph, input, options.input_name).convert(output),
                   declared(output.shape()));
  graph.save(path, options.metadata);
}

}  // namespace fovea
