#ifdef FOVEA_ONNX

#include "tests/io/onnx_interpreter.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "fovea/nn/losses.h"
#include "fovea/ops/ops.h"

namespace fovea::testing {
namespace {

void require(bool condition, const std::string& otherwise) {
  if (!condition) throw NoCounterpart(otherwise);
}

// The shape is [N, C, ...].
Tensor channels_last(const Tensor& x) {
  Axes order = {0};
  for (int axis = 2; axis < x.rank(); ++axis) order.push_back(axis);
  order.push_back(1);
  return permute(x, order);
}
Tensor image(const Tensor& x) {
  require(x.rank() == 4, "images that are not two-dimensional");
  return channels_last(x);
}
Tensor from_image(const Tensor& x) { return permute(x, {0, 3, 1, 2}); }

Shape list_of(const Tensor& x) {
  const std::vector<int32_t> values = x.to_vector<int32_t>();
  return {values.begin(), values.end()};
}

// One node with its inputs. It notes which attributes were asked for, so that none is ignored.
class Call {
 public:
  Call(const onnx::NodeProto& node, Tensors inputs) : node_(node), inputs_(std::move(inputs)) {}

  bool has(size_t i) const { return i < inputs_.size() && inputs_[i].defined(); }
  Tensor operator[](size_t i) const { return has(i) ? inputs_[i] : Tensor(); }
  const Tensors& inputs() const { return inputs_; }

  int64_t integer(const char* name, int64_t otherwise) { return find(name) ? find(name)->i() : otherwise; }
  double number(const char* name, double otherwise) { return find(name) ? find(name)->f() : otherwise; }
  std::string text(const char* name, const char* otherwise) { return find(name) ? find(name)->s() : otherwise; }
  Shape list(const char* name, const Shape& otherwise) {
    return find(name) ? Shape(find(name)->ints().begin(), find(name)->ints().end()) : otherwise;
  }

  // For attributes of which only one value has a counterpart.
  void expect(const char* name, int64_t usual, int64_t wanted) { require(integer(name, usual) == wanted, name); }
  void expect_text(const char* name, const char* usual, const char* wanted) {
    require(text(name, usual) == wanted, name);
  }

  void finish() const {
    for (const auto& attribute : node_.attribute()) require(asked_.contains(attribute.name()), attribute.name());
  }

 private:
  const onnx::AttributeProto* find(const char* name) {
    asked_.insert(name);
    for (const auto& attribute : node_.attribute()) {
      if (attribute.name() == name) return &attribute;
    }
    return nullptr;
  }

  const onnx::NodeProto& node_;
  Tensors inputs_;
  std::set<std::string> asked_;
};

using Operator = std::function<Tensor(Call&)>;
using Operators = std::map<std::string, Operator>;

void add_pointwise(Operators& table) {
  const std::map<std::string, Tensor (*)(const Tensor&)> unary = {{"Neg", operator- },
                                                                   {"Abs", abs},
                                                                   {"Floor", floor},
                                                                   {"Sqrt", sqrt},
                                                                   {"Exp", exp},
                                                                   {"Log", log},
                                                                   {"Log1p", log1p},
                                                                   {"Sin", sin},
                                                                   {"Cos", cos},
                                                                   {"Tanh", tanh},
                                                                   {"Erf", erf},
                                                                   {"Relu", relu},
                                                                   {"Sigmoid", sigmoid},
                                                                   {"Softplus", softplus}};
  for (const auto& entry : unary) table[entry.first] = [op = entry.second](Call& x) { return op(x[0]); };
  const std::map<std::string, Tensor (*)(const Operand&, const Operand&)> folded = {
      {"Add", operator+ },
       {"Sub", operator- },
        {"Mul", operator* }, {"Max", maximum}, {"Min", minimum}, {"Equal", equal},
         {"Less", operator<}, {"LessOrEqual", operator<= }, {"Greater", operator> }, {"GreaterOrEqual", operator>= } };
  for (const auto& entry : folded) {
    table[entry.first] = [op = entry.second](Call& x) {
      Tensor result = x[0];
      for (size_t i = 1; x.has(i); ++i) result = op(result, x[i]);
      return result;
    };
  }
  table["Identity"] = [](Call& x) { return x[0]; };
  table["Div"] = [](Call& x) { return cast(x[0] / x[1], x[0].dtype()); };
  table["Pow"] = [](Call& x) { return cast(pow(x[0], x[1]), x[0].dtype()); };
  table["Mod"] = [](Call& x) { return x.expect("fmod", 0, 0), remainder(x[0], x[1]); };
  table["Where"] = [](Call& x) { return where(x[0], x[1], x[2]); };
  table["PRelu"] = [](Call& x) { return prelu(x[0], x[1]); };
  table["LeakyRelu"] = [](Call& x) { return leaky_relu(x[0], x.number("alpha", 0.01)); };
  table["Gelu"] = [](Call& x) { return x.expect_text("approximate", "none", "none"), gelu(x[0]); };
  table["Swish"] = [](Call& x) { return require(x.number("alpha", 1) == 1, "alpha"), silu(x[0]); };
  table["Clip"] = [](Call& x) {
    return clamp(x[0], x.has(1) ? Operand(x[1]) : -INFINITY, x.has(2) ? Operand(x[2]) : INFINITY);
  };
  table["Cast"] = [](Call& x) {
    switch (x.integer("to", 0)) {
      case onnx::TensorProto::FLOAT: return cast(x[0], DType::float32);
      case onnx::TensorProto::DOUBLE: return cast(x[0], DType::float64);
      case onnx::TensorProto::BOOL: return cast(1 - equal(x[0], 0), DType::int32);
      case onnx::TensorProto::INT32:
      case onnx::TensorProto::INT64: return cast(x[0], DType::int32);
      default: throw NoCounterpart("to");
    }
  };
}

void add_reductions(Operators& table) {
  const std::map<std::string, Tensor (*)(const Tensor&, const Axes&, KeepAxes)> reductions = {
      {"ReduceSum", sum},
      {"ReduceMean", mean},
      {"ReduceMax", amax},
      {"ReduceMin", amin},
      {"ReduceLogSumExp", logsumexp}};
  for (const auto& entry : reductions) {
    table[entry.first] = [name = entry.first, op = entry.second](Call& x) {
      require(x[0].count() > 0 || name == "ReduceSum", "the extreme of nothing");
      Axes axes = x.has(1) ? list_of(x[1]) : x.list("axes", {});
      const bool reduces_all = x.integer("noop_with_empty_axes", 0) == 0 && axes.rank() == 0;
      for (int axis = 0; reduces_all && axis < x[0].rank(); ++axis) axes.push_back(axis);
      return op(x[0], axes, KeepAxes(x.integer("keepdims", 1) != 0));
    };
  }
  for (const auto& entry : {std::pair("ArgMax", &argmax), {"ArgMin", argmin}}) {
    table[entry.first] = [op = entry.second](Call& x) {
      x.expect("select_last_index", 0, 0);
      return op(x[0], x.integer("axis", 0), KeepAxes(x.integer("keepdims", 1) != 0));
    };
  }
  table["Softmax"] = [](Call& x) { return softmax(x[0], x.integer("axis", -1)); };
  table["LogSoftmax"] = [](Call& x) { return log_softmax(x[0], x.integer("axis", -1)); };
  table["CumSum"] = [](Call& x) {
    const int axis = x[1].item();
    x.expect("exclusive", 0, 0);
    return x.integer("reverse", 0) != 0 ? flip(cumsum(flip(x[0], axis), axis), axis) : cumsum(x[0], axis);
  };
  table["SoftmaxCrossEntropyLoss"] = [](Call& x) {
    x.expect_text("reduction", "mean", "mean");
    require(!x.has(2), "weights of classes");
    const int64_t ignored = x.integer("ignore_index", INT64_MIN);
    const Tensor logits = channels_last(x[0]);
    return ignored == INT64_MIN ? cross_entropy(logits, x[1]) : cross_entropy(logits, x[1], ignored);
  };
}

Tensor slice_by(Call& x) {
  Tensor result = x[0];
  const Shape starts = list_of(x[1]), stops = list_of(x[2]);
  for (int i = 0; i < starts.rank(); ++i) {
    const int axis = x.has(3) ? list_of(x[3])[i] : i;
    const int64_t step = x.has(4) ? list_of(x[4])[i] : 1, size = result.size(axis);
    const auto bounded = [&](int64_t at) {
      if (at < 0) at += size;
      return std::clamp<int64_t>(step < 0 ? size - 1 - at : at, 0, size);
    };
    if (step < 0) result = flip(result, axis);
    result = slice(result, axis, bounded(starts[i]), std::max(bounded(starts[i]), bounded(stops[i])), std::abs(step));
  }
  return result;
}

Tensor pad_by(Call& x) {
  const std::map<std::string, PadMode> modes = {
      {"reflect", PadMode::reflect}, {"edge", PadMode::replicate}, {"wrap", PadMode::circular}};
  const std::string mode = x.text("mode", "constant");
  const Shape pads = list_of(x[1]);
  Tensor result = x[0];
  for (int i = 0; i < pads.rank() / 2; ++i) {
    const int axis = x.has(3) ? list_of(x[3])[i] : i;
    const int64_t before = pads[i], after = pads[i + pads.rank() / 2];
    require(before >= 0 && after >= 0, "negative padding");
    result = mode == "constant" ? pad(result, axis, before, after, x.has(2) ? x[2].item() : 0)
                                : pad(result, axis, before, after, modes.at(mode));
  }
  return result;
}

void add_views(Operators& table) {
  table["Slice"] = slice_by;
  table["Pad"] = pad_by;
  table["Shape"] = [](Call& x) {
    return Tensor::from(std::vector<int32_t>(x[0].shape().begin(), x[0].shape().end()), {x[0].rank()});
  };
  table["Reshape"] = [](Call& x) {
    Shape shape = list_of(x[1]);
    const bool zero_copies = x.integer("allowzero", 0) == 0;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (zero_copies && shape[axis] == 0) shape[axis] = x[0].size(axis);
    }
    return reshape(x[0], shape);
  };
  table["Transpose"] = [](Call& x) {
    Axes reversed;
    for (int axis = x[0].rank() - 1; axis >= 0; --axis) reversed.push_back(axis);
    return permute(x[0], x.list("perm", reversed));
  };
  table["Concat"] = [](Call& x) { return concat(x.inputs(), x.integer("axis", 0)); };
  table["Expand"] = [](Call& x) { return broadcast_to(x[0], broadcast_shapes("Expand", x[0].shape(), list_of(x[1]))); };
  table["Flatten"] = [](Call& x) {
    int axis = x.integer("axis", 1);
    if (axis < 0) axis += x[0].rank();
    return flatten(flatten(unsqueeze(unsqueeze(x[0], -1), 0), axis + 1), 0, axis);
  };
  table["Squeeze"] = [](Call& x) {
    return require(x.has(1) && x[1].count() == 1, "several axes"), squeeze(x[0], x[1].item());
  };
  table["Unsqueeze"] = [](Call& x) { return require(x[1].count() == 1, "several axes"), unsqueeze(x[0], x[1].item()); };
  table["Trilu"] = [](Call& x) { return (x.integer("upper", 1) != 0 ? triu : tril)(x[0], x.has(1) ? x[1].item() : 0); };
  table["DepthToSpace"] = [](Call& x) {
    return x.expect_text("mode", "DCR", "CRD"), from_image(pixel_shuffle(image(x[0]), x.integer("blocksize", 0)));
  };
}

// ONNX counts negative indices from the end.
Tensor from_start(const Tensor& indices, int64_t size) { return where(indices < 0, indices + size, indices); }

void add_indexing(Operators& table) {
  table["Range"] = [](Call& x) {
    require(x[0].dtype() == DType::int32, "a range of fractions");
    return arange(x[0].item(), x[1].item(), x[2].item());
  };
  table["Gather"] = [](Call& x) {
    const int axis = x.integer("axis", 0);
    return take(x[0], from_start(x[1], x[0].size(axis)), axis);
  };
  const auto element_indices = [](Call& x, int axis) {
    require(x[1].shape().with(axis, 0) == x[0].shape().with(axis, 0), "indices for only a part of the data");
    return from_start(x[1], x[0].size(axis));
  };
  table["GatherElements"] = [=](Call& x) {
    const int axis = x.integer("axis", 0);
    return gather(x[0], element_indices(x, axis), axis);
  };
  table["ScatterElements"] = [=](Call& x) {
    const int axis = x.integer("axis", 0);
    return x.expect_text("reduction", "none", "add"), scatter_add(x[0], element_indices(x, axis), x[2], axis);
  };
  table["OneHot"] = [](Call& x) {
    const int64_t classes = x[1].item();
    const Tensor indices = from_start(cast(x[0], DType::int32), classes);
    require(amin(indices).item() >= 0 && amax(indices).item() < classes, "indices out of range");
    const Tensor hot = one_hot(indices, classes);
    Axes order;
    const int axis = hot.shape().axis(x.integer("axis", -1));
    for (int i = 0; i < hot.rank(); ++i) order.push_back(i == axis ? hot.rank() - 1 : i - (i > axis));
    return where(permute(hot, order), slice(x[2], 0, 1, 2), slice(x[2], 0, 0, 1));
  };
}

ConvOptions window_options(Call& x) {
  require(x[0].rank() == 4, "images that are not two-dimensional");
  x.expect_text("auto_pad", "NOTSET", "NOTSET");
  const Shape pads = x.list("pads", {0, 0, 0, 0});
  require(pads[0] == pads[2] && pads[1] == pads[3], "uneven padding");
  const auto pair = [](const Shape& values) { return HeightWidth(values[0], values[1]); };
  return {pair(x.list("strides", {1, 1})), pair(pads), pair(x.list("dilations", {1, 1})), int(x.integer("group", 1))};
}

// For the rows and for the columns.
std::pair<PoolOptions, PoolOptions> pool_options(Call& x) {
  const ConvOptions window = window_options(x);
  const Shape kernel = x.list("kernel_shape", {});
  x.expect("ceil_mode", 0, 0);
  require(window.dilation == 1, "dilations");
  require(2 * window.padding.height <= kernel[0] && 2 * window.padding.width <= kernel[1],
          "padding beyond half the window");
  return {{int(kernel[0]), window.stride.height, window.padding.height},
          {int(kernel[1]), window.stride.width, window.padding.width}};
}

Tensor resize_by(Call& x) {
  const Tensor input = image(x[0]);
  Shape size = x.has(3) ? list_of(x[3]) : x[0].shape();
  require(size.rank() == 4 && (x.has(3) || x[2].count() == 4), "axes");
  for (int axis = 0; axis < 4 && !x.has(3); ++axis) {
    const double scaled = size[axis] * x[2].to_vector<double>()[axis];
    require(scaled == std::floor(scaled), "scales that give no whole size");
    size[axis] = scaled;
  }
  require(size[0] == x[0].size(0) && size[1] == x[0].size(1), "resizing the batch or the channels");
  if (x.text("mode", "nearest") == "nearest") {
    x.expect_text("coordinate_transformation_mode", "half_pixel", "asymmetric");
    x.expect_text("nearest_mode", "round_prefer_floor", "floor");
    return from_image(resize_nearest(input, size[2], size[3]));
  }
  x.expect_text("mode", "nearest", "linear");
  x.expect_text("coordinate_transformation_mode", "half_pixel", "half_pixel");
  return from_image(resize_bilinear(input, size[2], size[3]));
}

void add_image_ops(Operators& table) {
  table["Resize"] = resize_by;
  table["Conv"] = [](Call& x) {
    x.list("kernel_shape", {});
    return from_image(conv2d(image(x[0]), image(x[1]), x[2], window_options(x)));
  };
  table["ConvTranspose"] = [](Call& x) {
    x.list("kernel_shape", {});
    const ConvOptions options = window_options(x);
    const Shape extra = x.list("output_padding", {0, 0});
    // Pixels of zeros after the input give the rows and columns that `output_padding` adds.
    Tensor y = conv_transpose2d(pad(pad(image(x[0]), 1, 0, 1), 2, 0, 1), image(x[1]), x[2], options);
    for (const int axis : {1, 2}) y = slice(y, axis, 0, y.size(axis) - options.stride.along(axis) + extra[axis - 1]);
    return from_image(y);
  };
  table["MaxPool"] = [](Call& x) {
    const auto [rows, columns] = pool_options(x);
    require(rows.kernel == columns.kernel && rows.stride == columns.stride && rows.padding == columns.padding,
            "oblong windows");
    return from_image(max_pool2d(image(x[0]), rows));
  };
  table["AveragePool"] = [](Call& x) {
    const auto [rows, columns] = pool_options(x);
    const bool counts_padding = x.integer("count_include_pad", 0) != 0;
    require(counts_padding || rows.padding + columns.padding == 0, "count_include_pad");
    const Tensor input = image(x[0]);
    Resample average(Resample::Filter::window_average, rows.windows_along("AveragePool", input.shape(), 1),
                     columns.windows_along("AveragePool", input.shape(), 2));
    average.rows = rows;
    average.columns = columns;
    return from_image(apply<Resample>({input}, average));
  };
  table["GlobalAveragePool"] = [](Call& x) { return from_image(adaptive_avg_pool2d(image(x[0]), 1, 1)); };
  table["GridSample"] = [](Call& x) {
    require(x.text("mode", "linear").ends_with("linear"), "mode");
    x.expect_text("padding_mode", "zeros", "zeros");
    x.expect("align_corners", 0, 0);
    return from_image(grid_sample(image(x[0]), x[1]));
  };
  table["AffineGrid"] = [](Call& x) {
    x.expect("align_corners", 0, 0);
    require(x[1].count() == 4, "images that are not two-dimensional");
    return affine_grid(x[0], list_of(x[1])[2], list_of(x[1])[3]);
  };
}

Tensor attend(Call& x) {
  require(!x.has(4) && !x.has(6), "cached keys");
  require(!x.has(3) || is_floating(x[3].dtype()), "a mask of truth values");
  const bool has_head_axis = x[0].rank() == 4;
  const int64_t heads = x.integer("q_num_heads", has_head_axis ? x[0].size(1) : 0);
  require(x.integer("kv_num_heads", x[1].size(1)) == heads && x[1].shape() == x[2].shape(), "heads of several kinds");
  const auto tokens = [&](int i) { return has_head_axis ? flatten(transpose(x[i], 1, 2), 2) : x[i]; };
  Tensor mask = x[3];
  require(!mask.defined() || mask.size(-1) == x[1].size(-2), "a mask for only some keys");
  if (x.integer("is_causal", 0) != 0) {
    const Tensor future = triu(full({{x[0].size(-2), x[1].size(-2)}}, -INFINITY), 1);
    mask = mask.defined() ? mask + future : future;
  }
  const Tensor y = attention(tokens(0), tokens(1), tokens(2), heads, mask);
  return has_head_axis ? transpose(reshape(y, {y.size(0), y.size(1), heads, -1}), 1, 2) : y;
}

void add_layers(Operators& table) {
  table["Attention"] = attend;
  table["MatMul"] = [](Call& x) { return require(x[0].rank() > 1 && x[1].rank() > 1, "vectors"), matmul(x[0], x[1]); };
  table["LayerNormalization"] = [](Call& x) {
    const Tensor rows = flatten(x[0], x.integer("axis", -1));
    return reshape(layer_norm(rows, flatten(x[1]), flatten(x[2]), x.number("epsilon", 1e-5)), x[0].shape());
  };
  table["GroupNormalization"] = [](Call& x) {
    return from_image(group_norm(image(x[0]), x.integer("num_groups", 0), x[1], x[2], x.number("epsilon", 1e-5)));
  };
  table["BatchNormalization"] = [](Call& x) {
    const double epsilon = x.number("epsilon", 1e-5);
    x.number("momentum", 0);
    if (x.integer("training_mode", 0) != 0)
      return from_image(batch_norm_training(image(x[0]), x[1], x[2], epsilon).output);
    return from_image(batch_norm(image(x[0]), x[1], x[2], x[3], x[4], epsilon));
  };
}

const Operator& operator_named(const std::string& name) {
  static const Operators kTable = [] {
    Operators table;
    for (const auto add : {add_pointwise, add_reductions, add_views, add_indexing, add_image_ops, add_layers})
      add(table);
    return table;
  }();
  require(kTable.contains(name), name);
  return kTable.at(name);
}

template <typename Stored, typename T>
Tensor from_raw_data(const onnx::TensorProto& proto) {
  std::vector<Stored> stored(proto.raw_data().size() / sizeof(Stored));
  std::copy(proto.raw_data().begin(), proto.raw_data().end(), reinterpret_cast<char*>(stored.data()));
  if constexpr (std::is_same_v<Stored, int64_t>) {
    for (int64_t& value : stored) value = std::clamp<int64_t>(value, INT32_MIN, INT32_MAX);
  }
  return Tensor::from(std::vector<T>(stored.begin(), stored.end()), {proto.dims().begin(), proto.dims().end()});
}

}  // namespace

Tensor from_onnx(const onnx::TensorProto& proto) {
  require(proto.dims_size() <= Shape::kMaxRank, "too many axes");
  switch (proto.data_type()) {
    case onnx::TensorProto::FLOAT: return from_raw_data<float, float>(proto);
    case onnx::TensorProto::DOUBLE: return from_raw_data<double, double>(proto);
    case onnx::TensorProto::INT32: return from_raw_data<int32_t, int32_t>(proto);
    case onnx::TensorProto::INT64: return from_raw_data<int64_t, int32_t>(proto);
    case onnx::TensorProto::BOOL: return from_raw_data<uint8_t, int32_t>(proto);
    default: throw NoCounterpart("another type");
  }
}

Tensors run_onnx(const onnx::GraphProto& graph, const Tensors& inputs,
                 const std::function<void(const Tensor&)>& observe) {
  std::map<std::string, Tensor> values = {{"", Tensor()}};
  for (const auto& constant : graph.initializer()) values[constant.name()] = from_onnx(constant);
  for (int i = 0; i < graph.input_size(); ++i) values[graph.input(i).name()] = inputs.at(i);
  for (const auto& node : graph.node()) {
    Tensors operands;
    for (const std::string& name : node.input()) operands.push_back(values.at(name));
    Call call(node, operands);
    const Tensor& result = values[node.output(0)] = operator_named(node.op_type())(call);
    call.finish();
    if (observe) observe(result);
  }
  Tensors outputs;
  for (const auto& output : graph.output()) {
    if (values.contains(output.name()))
      outputs.push_back(values.at(output.name()));  // Only first results are computed.
  }
  return outputs;
}

}  // namespace fovea::testing

#endif
