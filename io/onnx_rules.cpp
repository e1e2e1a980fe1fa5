// What each primitive becomes in ONNX's opset 17. One with no rule here exports by its definition.

#include <numbers>

#include "fovea/io/onnx_exporter.h"
#include "fovea/io/state.h"
#include "fovea/ops/ops.h"

namespace fovea {
namespace {

constexpr int64_t kBatch = OnnxExporter::kBatch;
constexpr int64_t kInt64Type = 7, kBoolType = 9, kDoubleType = 11;  // as ONNX numbers them

// The scalar functions that the opset lacks.
Tensor in_simpler_functions(const Pointwise& op, const Tensors& inputs) {
  const Tensor& x = inputs[0];
  if (op.is("remainder")) return x - floor_divide(x, inputs[1]) * inputs[1];
  if (op.is("rsqrt")) return 1 / sqrt(x);
  if (op.is("log1p")) return log(1 + x);
  if (op.is("is_finite")) return equal(x * 0, 0);
  if (op.is("gelu")) return x * (erf(x / std::numbers::sqrt2) + 1) * 0.5;  // as runtimes recognise it
  return {};
}

OnnxGraph::Attributes window_attributes(PoolOptions rows, PoolOptions columns) {
  return {{"kernel_shape", Shape{rows.kernel, columns.kernel}},
          {"strides", Shape{rows.stride, columns.stride}},
          {"pads", Shape{rows.padding, columns.padding, rows.padding, columns.padding}}};
}

// The rules for one node. Each gives the name of its output, or nothing.
class Rules {
 public:
  Rules(OnnxExporter& exporter, const Node& node)
      : to_(exporter),
        graph_(exporter.graph),
        node_(node),
        x_(node.input_tensors()),
        shape_(node.outputs[0].shape),
        rank_(shape_.rank()) {}

  template <typename... Primitives>
  std::string first_match() {
    std::string name;
    static_cast<void>(((node_.as<Primitives>() && (name = rule(*node_.as<Primitives>()), true)) || ...));
    return name;
  }

 private:
  std::string input(size_t i) { return to_.convert(x_[i]); }
  OnnxExporter::Names inputs() { return to_.convert_all(x_); }
  int64_t axis(int64_t own) const { return OnnxExporter::onnx_axis(own, rank_); }
  std::string cast_to(int64_t type, const std::string& name) { return graph_.add("Cast", {name}, {{"to", type}}); }
  void require_open_batch(bool stays_open, const char* deed) const {
    if (stays_open) return;
    OnnxExporter::refuse(node_, fmt::format("{} the batch, whose size must stay open", deed).c_str());
  }

  std::string rule(const Pointwise& op) {
    static const std::map<std::string, std::string> kOps = {
        {"add", "Add"},     {"subtract", "Sub"}, {"multiply", "Mul"},    {"divide", "Div"},
        {"negate", "Neg"},  {"maximum", "Max"},  {"minimum", "Min"},     {"pow", "Pow"},
        {"abs", "Abs"},     {"floor", "Floor"},  {"sqrt", "Sqrt"},       {"exp", "Exp"},
        {"log", "Log"},     {"sin", "Sin"},      {"cos", "Cos"},         {"tanh", "Tanh"},
        {"erf", "Erf"},     {"relu", "Relu"},    {"sigmoid", "Sigmoid"}, {"softplus", "Softplus"},
        {"prelu", "PRelu"}, {"where", "Where"},  {"less", "Less"},       {"less_equal", "LessOrEqual"},
        {"equal", "Equal"}};
    const auto has_type = [&](const Tensor& x) {
      return x.dtype() == op.dtype || (is_floating(x.dtype()) && is_floating(op.dtype));
    };
    if (op.is("cast") || (op.is("floor") && !is_floating(op.dtype))) {
      return has_type(x_[0]) ? input(0) : graph_.cast(input(0), op.dtype);
    }
    if (const Tensor simpler = in_simpler_functions(op, x_); simpler.defined()) return to_.convert(simpler);
    if (op.is("floor_divide")) return floor_quotient(op.dtype);
    if (!kOps.contains(op.name())) return {};

    // Between the matrix products of attention, values need not be transposed there and back.
    const auto is_plain = [&](const Tensor& x) { return x.rank() == 0 || to_.has_plain(x); };
    const bool stays_plain = rank_ == 4 && std::ranges::all_of(x_, is_plain);
    OnnxExporter::Names operands;
    for (const Tensor& x : x_) {
      const std::string name = stays_plain ? to_.plain(x) : to_.aligned(x, rank_);
      const bool is_condition = op.is("where") && operands.empty();
      operands.push_back(is_condition ? cast_to(kBoolType, name) : has_type(x) ? name : graph_.cast(name, op.dtype));
    }
    std::string result = graph_.add(kOps.at(op.name()), operands);
    if (op.is("less") || op.is("less_equal") || op.is("equal")) result = graph_.cast(result, op.dtype);
    return stays_plain ? to_.from_plain(result, rank_) : result;
  }

  // ONNX's division of integers rounds towards zero, so they are divided as float64.
  std::string floor_quotient(DType dtype) {
    if (is_floating(dtype)) return to_.convert(floor(x_[0] / x_[1]));
    const auto operand = [&](int i) { return cast_to(kDoubleType, to_.aligned(x_[i], rank_)); };
    return graph_.cast(graph_.add("Floor", {graph_.add("Div", {operand(0), operand(1)})}), dtype);
  }

  std::string rule(const Reduce& op) {
    Axes axes;
    for (const int64_t reduced : op.axes) {
      require_open_batch(!OnnxExporter::grows(x_[0].size(reduced)), "reduces over");
      axes.push_back(axis(reduced));
    }
    if (axes.rank() == 0) return input(0);
    if (op.reduction == Reduction::max) return graph_.add("ReduceMax", {input(0)}, {{"axes", axes}});
    return graph_.add("ReduceSum", {input(0), graph_.integers(axes)});
  }

  std::string rule(const Softmax& op) {
    const char* kind = op.logarithm ? "LogSoftmax" : "Softmax";
    if (!to_.has_plain(x_[0])) return graph_.add(kind, {input(0)}, {{"axis", axis(op.axis)}});
    return to_.from_plain(graph_.add(kind, {to_.plain(x_[0])}, {{"axis", int64_t{op.axis}}}), rank_);
  }

  std::string rule(const LayerNormForward& op) {
    const OnnxGraph::Attributes attributes = {{"axis", int64_t{-1}}, {"epsilon", static_cast<float>(op.epsilon)}};
    return to_.from_plain(graph_.add("LayerNormalization", {to_.plain(x_[0]), input(1), input(2)}, attributes), rank_);
  }

  std::string rule(const ContrastOperator& /*op*/) { return to_.convert(ContrastOperator::without_overflow(x_)); }

  std::string rule(const Matmul& op) {
    const auto operand = [&](int i, bool turned) { return to_.plain(turned ? transpose(x_[i]) : x_[i]); };
    return to_.from_plain(
        graph_.add("MatMul", {operand(0, op.options.transpose_a), operand(1, op.options.transpose_b)}), rank_);
  }

  std::string rule(const ImageConvolution& op) {
    if (!op.epilogue.is_at_most_bias()) return {};
    const ConvGeometry& g = op.geometry;
    // A `linear` on tokens is a convolution of many images of one pixel, which runtimes would go through one by one.
    if (g.is_pointwise() && g.in_height * g.in_width == 1 && !op.transposed()) {
      const Tensor product = matmul(flatten(x_[0], 1), transpose(cast(flatten(x_[1], 1), x_[0].dtype())));
      return to_.convert(reshape(op.epilogue.bias ? product + x_[2] : product, shape_));
    }
    OnnxGraph::Attributes attributes = {
        {"kernel_shape", Shape{g.kernel_height, g.kernel_width}},
        {"strides", Shape{g.stride.height, g.stride.width}},
        {"pads", Shape{g.padding.height, g.padding.width, g.padding.height, g.padding.width}},
        {"dilations", Shape{g.dilation.height, g.dilation.width}},
        {"group", int64_t{g.groups}}};
    if (!op.transposed()) return graph_.add("Conv", inputs(), attributes);
    const auto left_over = [&](int i) {
      const int64_t reach = g.dilation.along(i) * (g.weight_shape()[i] - 1) + 1;
      return (shape_[i] + 2 * g.padding.along(i) - reach) % g.stride.along(i);
    };
    attributes["output_padding"] = Shape{left_over(1), left_over(2)};
    return graph_.add("ConvTranspose", inputs(), attributes);
  }

  std::string rule(const MaxPool& op) {
    return graph_.add("MaxPool", inputs(), window_attributes(op.options, op.options));
  }

  std::string rule(const Resample& op) {
    using Filter = Resample::Filter;
    const Shape& from = x_[0].shape();
    const Filter filter = op.transposed ? Filter::adaptive_average : op.filter;  // which ONNX lacks too
    if (filter == Filter::window_average) {
      OnnxGraph::Attributes attributes = window_attributes(op.rows, op.columns);
      attributes["count_include_pad"] = int64_t{1};
      return graph_.add("AveragePool", inputs(), attributes);
    }
    if (filter == Filter::bilinear)
      return resize({{"mode", "linear"}, {"coordinate_transformation_mode", "half_pixel"}});
    // For other ratios, runtimes round the nearest pixel's position each in its own way.
    if (filter == Filter::nearest && shape_[1] % from[1] == 0 && shape_[2] % from[2] == 0) {
      return resize({{"mode", "nearest"}, {"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "floor"}});
    }
    const auto matrix = [&](int i) {
      const AxisWeights sparse = op.weights(from, i);
      std::vector<float> dense(shape_[i] * from[i]);
      for (int64_t row = 0; row < shape_[i]; ++row) {
        for (int j = sparse.first[row]; j < sparse.first[row + 1]; ++j) {
          dense[row * from[i] + sparse.source[j]] += static_cast<float>(sparse.weight[j]);
        }
      }
      return Tensor::from(dense, {shape_[i], from[i]});
    };
    const std::string rows = graph_.add("MatMul", {graph_.constant(matrix(1)), input(0)});
    return graph_.add("MatMul", {rows, graph_.constant(transpose(matrix(2)))});
  }

  std::string resize(const OnnxGraph::Attributes& attributes) {
    return graph_.add("Resize", {input(0), "", "", to_.sizes(channels_first(shape_))}, attributes);
  }

  std::string rule(const GridSample& /*op*/) { return graph_.add("GridSample", {input(0), to_.plain(x_[1])}); }

  // Runtimes check indices themselves.
  std::string rule(const CheckIndices& /*op*/) { return input(0); }

  std::string indices_for(const Shape& shape) { return cast_to(kInt64Type, to_.convert(broadcast_to(x_[1], shape))); }

  std::string rule(const Gather& /*op*/) {
    const OnnxGraph::Attributes middle = {{"axis", int64_t{1}}};
    if (x_[1].count() == shape_[1]) return graph_.add("Gather", {input(0), to_.convert(flatten(x_[1]))}, middle);
    return graph_.add("GatherElements", {input(0), indices_for(shape_)}, middle);
  }

  std::string rule(const ScatterAdd& /*op*/) {
    return graph_.add("ScatterElements", {filled(0), indices_for(x_[0].shape()), input(0)},
                      {{"axis", int64_t{1}}, {"reduction", "add"}});
  }

  std::string rule(const Constant& op) { return filled(op.value); }

  std::string filled(double value) {
    const std::string number = graph_.constant(full(node_.outputs[0].with(Shape{}), value));
    return graph_.add("Expand", {number, to_.sizes(channels_first(shape_))});
  }

  std::string rule(const Broadcast& /*op*/) {
    if (shape_ == x_[0].shape()) return input(0);
    return graph_.add("Expand", {to_.aligned(x_[0], rank_), to_.sizes(channels_first(shape_))});
  }

  std::string rule(const Concat& op) {
    const auto has_batch = [&](const Tensor& part) { return OnnxExporter::grows(part.size(op.axis)); };
    require_open_batch(OnnxExporter::grows(shape_[op.axis]) || std::ranges::none_of(x_, has_batch), "extends");
    return graph_.add("Concat", inputs(), {{"axis", axis(op.axis)}});
  }

  std::string rule(const Permute& op) {
    return to_.from_plain(graph_.add("Transpose", {to_.plain(x_[0])}, {{"perm", op.order}}), rank_);
  }

  std::string rule(const Slice& op) {
    const bool flips = op.step < 0, is_whole_batches = op.step == 1 && op.start % kBatch == 0 && op.stop % kBatch == 0;
    require_open_batch(flips || is_whole_batches || !OnnxExporter::grows(x_[0].size(op.axis)), "cuts");
    return graph_.add("Slice", {input(0), to_.sizes({flips ? -1 : op.start}), to_.sizes({flips ? INT32_MIN : op.stop}),
                                graph_.integers({axis(op.axis)}), graph_.integers({op.step})});
  }

  std::string rule(const Reshape& /*op*/) {
    if (shape_ == x_[0].shape()) return input(0);
    // One size that grows with the batch can be left to the runtime, which then needs no arithmetic on shapes.
    const auto grows = [](int64_t size) { return OnnxExporter::grows(size); };
    Shape wanted = shape_;
    if (shape_.count() > 0 && std::ranges::count_if(shape_, grows) == 1) {
      wanted[std::ranges::find_if(shape_, grows) - shape_.begin()] = -1;
    }
    const OnnxGraph::Attributes attributes = {{"allowzero", int64_t{shape_.count() == 0}}};
    return to_.from_plain(graph_.add("Reshape", {to_.plain(x_[0]), to_.sizes(wanted)}, attributes), rank_);
  }

  OnnxExporter& to_;
  OnnxGraph& graph_;
  const Node& node_;
  Tensors x_;
  Shape shape_;
  int rank_;
};

}  // namespace

std::string apply_onnx_rule(OnnxExporter& exporter, const Node& node) {
  return Rules(exporter, node)
      .first_match<Pointwise, Reduce, Softmax, LayerNormForward, ContrastOperator, Matmul, ImageConvolution, MaxPool,
                   Resample, GridSample, CheckIndices, Gather, ScatterAdd, Constant, Broadcast, Concat, Permute, Slice,
                   Reshape>();
}

}  // namespace fovea
