#include "tests/support/op_table.h"

#include "fovea/autograd/grad.h"
#include "fovea/ops/ops.h"
#include "tests/support/noise.h"

namespace fovea::testing {
namespace {

using In = const Tensors&;
using Settings = const std::vector<int>&;
using Table = std::vector<OpCase>;

OpInput parameter(const Shape& shape, double low = -1, double high = 1) { return {shape, low, high, true}; }
Axes axes_of(Settings settings) { return {settings.begin(), settings.end()}; }

// A job of two ranks that hold the same values.
struct Twice final : Communicator {
  void sum(const void* input, void* output, const TensorSpec& spec, void* /*stream*/) override {
    visit_dtype(spec.dtype, [&]<typename T>(T) {
      for (int64_t i = 0; i < spec.shape.count(); ++i) {
        static_cast<T*>(output)[i] = static_cast<T>(static_cast<const T*>(input)[i] * 2);
      }
    });
  }
};

void add_pointwise(Table& table) {
  const auto unary = [&](const char* op, Tensor (*function)(const Tensor&), double low = -4, double high = 4) {
    table.push_back({op, {{{3, 67}, low, high}}, {}, [=](In x, Settings) { return function(x[0]); }});
  };
  unary("negate", operator-);
  unary("abs", abs);
  unary("floor", floor);
  unary("square", square);
  unary("sqrt", sqrt, 0.1, 9);
  unary("rsqrt", rsqrt, 0.1, 9);
  unary("exp", exp);
  unary("log", log, 0.1, 9);
  unary("log1p", log1p, -0.5, 9);
  unary("sin", sin);
  unary("cos", cos);
  unary("tanh", tanh);
  unary("erf", erf);
  unary("sigmoid", sigmoid);
  unary("sigmoid", sigmoid, -120, 120);
  unary("softplus", softplus);
  unary("softplus", softplus, -120, 120);
  unary("relu", relu);
  unary("gelu", gelu);
  unary("widen", widen);
  unary("clamp", [](const Tensor& x) { return clamp(x, -1, 2); });
  unary("is_finite", [](const Tensor& x) { return is_finite(1 / relu(x)) + 2 * is_finite(sqrt(-x - 1)); });

  const auto binary = [&](const char* op, Tensor (*function)(const Operand&, const Operand&), double low = -2) {
    const auto call = [=](In x, Settings) { return function(x[0], x[1]); };
    table.push_back({op, {{{2, 5, 19}, low, 2}, {{2, 5, 19}, low, 2}}, {}, call});
    table.push_back({op, {{{3, 1, 7}, low, 2}, {{5, 1}, low, 2}}, {}, call});
  };
  binary("add", operator+);
  binary("subtract", operator-);
  binary("multiply", operator*);
  binary("divide", operator/, 0.5);
  binary("maximum", maximum);
  binary("minimum", minimum);
  binary("pow", pow, 0.5);
  binary("less", operator<);
  binary("less_equal", [](const Operand& a, const Operand& b) { return floor(a.tensor) <= floor(b.tensor); });
  binary("equal", [](const Operand& a, const Operand& b) { return equal(floor(a.tensor), floor(b.tensor)); });

  const auto product = [](In x, Settings) { return x[0] * x[1]; };
  for (const Shape& gate : {Shape{2, 1, 1, 37}, Shape{2, 5, 3, 1}, Shape{37}, Shape{}}) {
    table.push_back({"multiply", {{{2, 5, 3, 37}}, {gate}}, {}, product});
  }
  table.push_back({"multiply", {{{0, 3}}, {{3}}}, {}, product});
  table.push_back(
      {"where", {{{4, 1}}, {{4, 9}}, {{9}}}, {}, [](In x, Settings) { return where(x[0] > 0, x[1], x[2]); }});
  table.push_back({"prelu", {{{2, 3, 5, 21}}, parameter({21})}, {}, [](In x, Settings) { return prelu(x[0], x[1]); }});
}

void add_reductions(Table& table) {
  const std::pair<Shape, std::vector<int>> cases[] = {
      {{2, 5, 7, 19}, {3}},    {{2, 5, 7, 19}, {1, 2}}, {{2, 5, 7, 19}, {0, 1, 2}},
      {{2, 5, 7, 19}, {0, 2}}, {{3, 4099}, {0, 1}},     {{1031, 3}, {0}},
      {{5, 1, 3}, {1}}};
  for (const auto& [shape, axes] : cases) {
    table.push_back({"sum", {{shape, -0.5}}, axes, [](In x, Settings s) { return sum(x[0], axes_of(s)); }});
    table.push_back({"amax", {{shape}}, axes, [](In x, Settings s) { return amax(x[0], axes_of(s), KeepAxes::yes); }});
  }
  table.push_back({"sum", {{{0, 3}}}, {0}, [](In x, Settings s) { return sum(x[0], axes_of(s)); }});
  table.push_back({"mean", {{{2, 5, 7, 19}}}, {1, -2}, [](In x, Settings s) { return mean(x[0], axes_of(s)); }});
  for (const double range : {3, 200}) {
    table.push_back({"softmax", {{{3, 5, 13}, -range, range}}, {}, [](In x, Settings) { return softmax(x[0]); }});
  }
}

void add_views(Table& table) {
  const OpInput x4 = {{2, 3, 5, 7}};
  table.push_back({"reshape", {x4}, {5, -1, 2}, [](In x, Settings s) { return reshape(x[0], axes_of(s)); }});
  for (const std::vector<int>& order : {std::vector{0, 3, 1, 2}, {0, 2, 1, 3}, {3, 2, 1, 0}}) {
    table.push_back({"permute", {x4}, order, [](In x, Settings s) { return permute(x[0], axes_of(s)); }});
  }
  for (const std::vector<int>& range : {std::vector{3, 2, 6}, {0, 1, 2}, {2, 0, 3}}) {
    table.push_back({"slice", {x4}, range, [](In x, Settings s) { return slice(x[0], s[0], s[1], s[2]); }});
  }
  table.push_back(
      {"broadcast_to", {{{3, 1, 5}}}, {2, 3, 4, 5}, [](In x, Settings s) { return broadcast_to(x[0], axes_of(s)); }});
  const auto join = [](In x, Settings s) { return concat(x, s[0]); };
  table.push_back({"concat", {x4, {{2, 3, 5, 1}}, {{2, 3, 5, 33}}}, {3}, join});
  table.push_back({"concat", {x4, {{2, 0, 5, 7}}, {{2, 2, 5, 7}}}, {1}, join});
  table.push_back({"concat", {x4, {{1, 3, 5, 7}}}, {0}, join});
  table.push_back({"stack", {x4, x4}, {2}, [](In x, Settings s) { return stack(x, s[0]); }});
}

void add_products(Table& table) {
  const auto product = [](In x, Settings s) { return matmul(x[0], x[1], {s[0] != 0, s[1] != 0}); };
  table.push_back({"matmul", {{{13, 37}}, {{37, 67}}}, {0, 0}, product});
  table.push_back({"matmul", {{{2, 3, 9, 5}}, {{3, 9, 7}}}, {1, 0}, product});
  table.push_back({"matmul", {{{3, 5, 17}}, {{1, 17}}}, {0, 1}, product});
  table.push_back({"matmul", {{{33, 1}}, {{2, 6, 33}}}, {1, 1}, product});

  const auto dense = [](In x, Settings) { return linear(x[0], x[1], x[2]); };
  table.push_back({"linear", {{{2, 3, 5, 37}}, parameter({70, 37}), parameter({70})}, {}, dense});
  table.push_back({"linear", {{{1, 64}}, parameter({3, 64}), parameter({3})}, {}, dense});

  const auto attend = [](In x, Settings s) { return attention(x[0], x[1], x[2], s[0]); };
  table.push_back({"attention", {{{2, 5, 7, 15}}, {{2, 2, 3, 15}}, {{2, 2, 3, 15}}}, {3}, attend});
  table.push_back({"attention", {{{1, 9, 9, 128}}, {{1, 8, 8, 128}}, {{1, 8, 8, 128}}}, {2}, attend});
  table.push_back({"attention", {{{2, 37, 32}, -3, 3}, {{2, 49, 32}, -3, 3}, {{2, 49, 32}}}, {1}, attend});
  table.push_back({"attention", {{{1, 19, 64}}, {{1, 121, 64}}, {{1, 121, 64}}}, {1}, attend});
  table.push_back({"attention", {{{2, 4, 64}}, {{2, 1, 64}}, {{2, 1, 64}}}, {2}, attend});
}

void add_contrast(Table& table) {
  for (const Shape& image : {Shape{2, 5, 7, 64}, Shape{3, 6, 3, 20}, Shape{1, 1, 2, 3}, Shape{1, 4, 4, 37}}) {
    table.push_back({"contrast_operator",
                     {{image}, parameter({image[3], 3, 2, 1}), parameter({image[3], 2, 3, 1})},
                     {},
                     [](In x, Settings) { return contrast_operator(x[0], x[1], x[2]); }});
  }
}

void add_convolutions(Table& table) {
  // The settings are stride, padding, dilation and groups.
  const auto conv = [&](const Shape& image, const Shape& weight, Settings settings) {
    table.push_back({"conv2d", {{image}, parameter(weight), parameter({weight[0]})}, settings, [](In x, Settings s) {
                       return conv2d(x[0], x[1], x[2], {s[0], s[1], s[2], s[3]});
                     }});
  };
  conv({2, 7, 9, 5}, {11, 3, 3, 5}, {1, 1, 1, 1});
  conv({1, 9, 13, 64}, {80, 3, 3, 64}, {1, 1, 1, 1});
  conv({2, 8, 7, 16}, {24, 3, 3, 16}, {2, 1, 1, 1});
  conv({1, 8, 8, 32}, {32, 3, 3, 32}, {1, 3, 3, 1});
  conv({3, 2, 2, 8}, {8, 3, 3, 8}, {1, 5, 5, 1});  // most taps fall on padding
  conv({2, 1, 1, 16}, {16, 3, 3, 16}, {1, 1, 1, 1});
  conv({1, 6, 7, 3}, {4, 2, 3, 3}, {1, 0, 1, 1});
  conv({2, 17, 15, 3}, {32, 7, 7, 3}, {4, 3, 1, 1});  // stems
  conv({1, 12, 14, 3}, {64, 7, 7, 3}, {2, 3, 1, 1});
  conv({2, 9, 8, 16}, {16, 4, 4, 16}, {4, 0, 1, 1});  // spatial reduction, with a row left over
  conv({2, 9, 10, 2}, {1, 7, 7, 2}, {1, 3, 1, 1});    // spatial attention
  conv({2, 5, 7, 64}, {1, 1, 1, 64}, {1, 0, 1, 1});   // a head
  conv({1, 5, 7, 130}, {66, 1, 1, 130}, {1, 0, 1, 1});
  conv({2, 5, 6, 16}, {32, 1, 1, 16}, {2, 0, 1, 1});
  conv({1, 3, 3, 4}, {5, 1, 1, 4}, {1, 1, 1, 1});
  conv({2, 6, 5, 6}, {9, 3, 3, 2}, {1, 1, 1, 3});  // groups
  conv({1, 5, 7, 32}, {32, 3, 3, 4}, {1, 1, 1, 8});
  conv({2, 7, 6, 64}, {64, 3, 3, 8}, {2, 1, 1, 8});
  conv({1, 5, 4, 64}, {64, 3, 3, 32}, {1, 1, 1, 2});
  conv({2, 7, 9, 64}, {64, 3, 3, 1}, {1, 1, 1, 64});  // depthwise
  conv({1, 9, 6, 37}, {37, 3, 3, 1}, {1, 4, 4, 37});
  conv({2, 8, 9, 24}, {24, 5, 5, 1}, {2, 2, 1, 24});
  conv({1, 5, 5, 4}, {8, 3, 3, 1}, {1, 1, 1, 4});

  // What a compiler folds into the convolution before it.
  const std::vector<OpInput> fused = {
      {{2, 5, 7, 24}}, parameter({40, 3, 3, 24}, -0.2, 0.2), parameter({40}), {{2, 5, 7, 40}}, parameter({40})};
  for (const int activation : {0, 1, 2}) {
    table.push_back({"conv2d_epilogue", fused, {activation}, [](In x, Settings s) {
                       const Tensor y = conv2d(x[0], x[1], x[2], {.padding = 1}) + x[3];
                       return s[0] == 0 ? gelu(y) : s[0] == 1 ? square(relu(y)) : square(prelu(y, x[4]));
                     }});
  }

  const auto transposed = [&](const Shape& image, const Shape& weight, Settings settings) {
    table.push_back({"conv_transpose2d",
                     {{image}, parameter(weight), parameter({weight[3] * settings[3]})},
                     settings,
                     [](In x, Settings s) {
                       return conv_transpose2d(x[0], x[1], x[2], {s[0], s[1], s[2], s[3]});
                     }});
  };
  transposed({2, 3, 5, 48}, {48, 2, 2, 24}, {2, 0, 1, 1});
  transposed({1, 4, 3, 5}, {5, 3, 3, 7}, {2, 1, 1, 1});
  transposed({2, 3, 4, 6}, {6, 3, 3, 2}, {3, 1, 2, 2});
}

void add_image_ops(Table& table) {
  const auto pool = [](In x, Settings s) { return max_pool2d(x[0], {s[0], s[1], s[2]}); };
  table.push_back({"max_pool2d", {{{2, 6, 8, 32}}}, {2, 2, 0}, pool});
  table.push_back({"max_pool2d", {{{1, 7, 5, 3}}}, {2, 2, 0}, pool});
  table.push_back({"max_pool2d", {{{2, 7, 8, 19}, -2, -1}}, {3, 2, 1}, pool});

  const auto resize = [](In x, Settings s) { return resize_bilinear(x[0], s[0], s[1]); };
  table.push_back({"resize_bilinear", {{{2, 3, 5, 32}}}, {6, 10}, resize});
  table.push_back({"resize_bilinear", {{{2, 2, 3, 1}}}, {32, 48}, resize});
  table.push_back({"resize_bilinear", {{{1, 11, 4, 19}}}, {3, 9}, resize});
  table.push_back({"resize_bilinear", {{{1, 1, 1, 5}}}, {2, 3}, resize});
  const auto average = [](In x, Settings s) { return adaptive_avg_pool2d(x[0], s[0], s[1]); };
  table.push_back({"adaptive_avg_pool2d", {{{2, 16, 10, 9}}}, {7, 7}, average});
  table.push_back({"adaptive_avg_pool2d", {{{1, 2, 3, 16}}}, {7, 7}, average});
  table.push_back({"avg_pool2d", {{{2, 6, 9, 5}}}, {3}, [](In x, Settings s) { return avg_pool2d(x[0], s[0]); }});

  const auto warp = [](In x, Settings) { return affine_warp(x[0], x[1]); };
  table.push_back({"affine_warp", {{{3, 9, 7, 4}}, parameter({3, 2, 3})}, {}, warp, 1});
  table.push_back({"affine_warp", {{{2, 5, 6, 1}}, parameter({2, 2, 3}, -2, 2)}, {}, warp, 1});
}

void add_norms(Table& table) {
  const auto with_parameters = [](const OpInput& x) {
    return std::vector<OpInput>{x, parameter({x.shape[-1]}, 0.5, 1.5), parameter({x.shape[-1]})};
  };
  const auto layer = [](In x, Settings) { return layer_norm(x[0], x[1], x[2], 1e-6); };
  const auto batch = [](In x, Settings) { return batch_norm_training(x[0], x[1], x[2]).output; };
  // A large mean shows a variance computed as a difference of squares.
  for (const OpInput& x :
       {OpInput{{2, 3, 5, 64}}, {{3, 5, 7, 37}}, {{1, 2, 3, 320}}, {{2, 17, 19, 3}}, {{1, 4, 9, 24}, 15, 17}}) {
    table.push_back({"layer_norm", with_parameters(x), {}, layer});
    table.push_back({"batch_norm_training", with_parameters(x), {}, batch});
  }
  std::vector<OpInput> inputs = with_parameters({{2, 3, 5, 19}});
  table.push_back({"batch_statistics",
                   inputs,
                   {},
                   [](In x, Settings) {
                     const BatchNormResult result = batch_norm_training(x[0], x[1], x[2]);
                     return stack({result.mean, result.unbiased_variance}, 0);
                   },
                   0});
  inputs.insert(inputs.end(), {parameter({19}), parameter({19}, 0.5, 2)});
  table.push_back({"batch_norm", inputs, {}, [](In x, Settings) { return batch_norm(x[0], x[1], x[2], x[3], x[4]); }});
}

Table make_table() {
  Table table;
  for (const auto add : {add_pointwise, add_reductions, add_views, add_products, add_convolutions, add_image_ops,
                         add_norms, add_contrast}) {
    add(table);
  }
  table.push_back({"random_uniform", {{{3, 5, 7}}}, {}, [](In x, Settings) {
                     Random random(random_keys({11, 12, 13}, x[0].device()));
                     const Tensor first = random.uniform(x[0].shape());
                     return x[0] * first + random.uniform(x[0].shape());
                   }});
  table.push_back({.op = "all_reduce",
                   .inputs = {{{3, 7}}},
                   .function =
                       [](In x, Settings) {
                         const Ranks ranks{std::make_shared<Twice>(), 0.5};
                         const Tensor half = widen(x[0]) / 2;
                         return cast(all_reduce(half, ranks) + all_reduce_gradients({half}, ranks)[0], x[0].dtype());
                       },
                   .cpu_only = true});
  return table;
}

Tensor output_weights(const TensorSpec& spec) {
  return cast(cast(noise(100, spec.shape), DType::bfloat16), spec.dtype).to(spec.device);
}

Tensors outputs_and_gradients(const OpCase& test, const Tensors& values, const Tensor& weights) {
  Tensors results = {test.function(values, test.settings)};
  const Tensors wanted(values.begin(), values.begin() + std::min(test.differentiable, values.size()));
  for (const Tensor& gradient : grad(results, {weights}, wanted)) results.push_back(gradient);
  return results;
}

}  // namespace

std::string OpCase::name() const {
  std::string text = op;
  for (const OpInput& input : inputs) text += " " + to_string(input.shape);
  if (inputs[0].low != -1 || inputs[0].high != 1) text += fmt::format(" in {}..{}", inputs[0].low, inputs[0].high);
  for (const int setting : settings) text += fmt::format(" {}", setting);
  return text;
}

Tensors OpCase::make_inputs(DType dtype, Device device, DType rounded_to) const {
  Tensors values;
  for (const OpInput& input : inputs) {
    const auto as = [&](const Tensor& x, DType type) { return cast(x, input.wide ? accumulation_type(type) : type); };
    const Tensor exact = cast(noise(values.size(), input.shape, input.low, input.high), DType::float32);
    values.push_back(as(as(exact, rounded_to), dtype).to(device));
  }
  return values;
}

Tensors OpCase::with_gradients(const Tensors& values) const {
  return outputs_and_gradients(*this, values, output_weights(function(values, settings).spec()));
}

Tensors OpCase::run(const Tensors& values, CompileOptions options) const {
  const Tensor weights = output_weights(function(values, settings).spec());
  return compile([&](const Tensors& x) { return outputs_and_gradients(*this, x, weights); }, options)(values);
}

const std::vector<OpCase>& op_table() {
  static const Table kTable = make_table();
  return kTable;
}

double tolerance(DType dtype) { return dtype == DType::float64 ? 1e-10 : dtype == DType::float32 ? 3e-5 : 2e-2; }

}  // namespace fovea::testing
