#include "tests/support/op_table.h"

#include <cmath>

#include "fovea/autograd/grad.h"
#include "fovea/nn/losses.h"
#include "fovea/ops/ops.h"
#include "tests/support/noise.h"

namespace fovea::testing {
namespace {

using In = const Tensors&;
using Settings = const std::vector<int>&;
using Table = std::vector<OpCase>;

OpInput parameter(const Shape& shape, double low = -1, double high = 1) { return {shape, low, high, true}; }
Axes axes_of(Settings settings) { return {settings.begin(), settings.end()}; }

// Inputs are floating, so integers are drawn as `whole_numbers` and then cut off by `as_int`.
OpInput whole_numbers(const Shape& shape, double end, double low = 0) { return parameter(shape, low, end); }
Tensor as_int(const Tensor& x) { return cast(x, DType::int32); }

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
  unary("silu", silu);
  unary("leaky_relu", [](const Tensor& x) { return leaky_relu(x, 0.2); });
  unary("ones_like", [](const Tensor& x) { return ones_like(x); });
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
  binary("remainder", remainder);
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
  // Products beyond 2^24 show arithmetic that went through float32.
  table.push_back({"integers",
                   {{{3, 37}}, whole_numbers({3, 37}, 4e4, -4e4), whole_numbers({37}, 4e4, 1)},
                   {},
                   [](In x, Settings) {
                     const Tensor a = as_int(x[1]), b = as_int(x[2]);
                     const Tensor digit =
                         remainder(a * b - 3, 7) + floor_divide(a, -9000) + (a < b) + equal(maximum(-a, b), b);
                     return cast(x[0] * digit + floor(a / 4096) / 8 + (b * 0.5 > 9000.25), x[0].dtype());
                   },
                   1});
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
  const OpInput x4 = {{2, 5, 7, 19}};
  for (const int axis : {1, -1}) {
    const OpInput spread = {{2, 5, 3, 13}, -90, 90};
    table.push_back({"softmax", {x4}, {axis}, [](In x, Settings s) { return softmax(x[0], s[0]); }});
    table.push_back({"log_softmax", {spread}, {axis}, [](In x, Settings s) { return log_softmax(x[0], s[0]); }});
    table.push_back({"logsumexp", {spread}, {axis}, [](In x, Settings s) { return logsumexp(x[0], axes_of(s)); }});
    table.push_back({"cumsum", {x4}, {axis}, [](In x, Settings s) { return cumsum(x[0], s[0]); }});
    // Rounding makes ties, of which the first wins.
    table.push_back({"argmax_and_argmin", {{{2, 5, 7, 19}, -3, 3}}, {axis}, [](In x, Settings s) {
                       return cast(argmax(floor(x[0]), s[0]) - 2 * argmin(x[0] < 1, s[0]), x[0].dtype());
                     }});
  }
  table.push_back({"cumsum", {{{3, 70}}}, {0}, [](In x, Settings s) { return cumsum(x[0], s[0]); }});
  table.push_back({"amin", {x4}, {1, 2}, [](In x, Settings s) { return amin(x[0], axes_of(s)); }});
  table.push_back({"var", {{{2, 5, 7, 19}, 15, 17}}, {1, 2}, [](In x, Settings s) { return var(x[0], axes_of(s)); }});
}

void add_indexing(Table& table) {
  const auto take_along = [](In x, Settings s) { return take(x[0], as_int(x[1]), s[0]); };
  table.push_back({"take", {{{11, 24}}, whole_numbers({3, 13}, 11)}, {0}, take_along, 1});
  table.push_back({"take", {{{2, 5, 3, 7}}, whole_numbers({9}, 5)}, {1}, take_along, 1});
  table.push_back({"take", {{{3, 70}}, whole_numbers({}, 70)}, {-1}, take_along, 1});
  table.push_back({"take", {{{3, 4}}, whole_numbers({300}, 3)}, {0}, take_along, 1});
  table.push_back({"take", {{{3, 4}}, whole_numbers({0}, 3)}, {0}, take_along, 1});
  for (const Shape& indices : {Shape{2, 3, 9, 4}, Shape{2, 3, 9, 1}, Shape{1, 1, 9, 4}, Shape{1, 3, 9, 1}}) {
    table.push_back({"gather",
                     {{{2, 3, 5, 4}}, whole_numbers(indices, 5)},
                     {2},
                     [](In x, Settings s) { return gather(x[0], as_int(x[1]), s[0]); },
                     1});
    table.push_back({"scatter_add",
                     {{{2, 3, 5, 4}}, {{2, 3, 9, 4}}, whole_numbers(indices, 5)},
                     {2},
                     [](In x, Settings s) { return scatter_add(x[0], as_int(x[2]), x[1], s[0]); },
                     2});
  }
  table.push_back({"histogram",
                   {{{7}}, whole_numbers({45}, 7)},
                   {},
                   [](In x, Settings) {
                     const Tensor bins = as_int(x[1]),
                                  counts = scatter_add(as_int(zeros_like(x[0])), bins, ones_like(bins), 0);
                     return x[0] * (cumsum(counts, 0) - amax(counts) + arange(20, -1, -3, x[0].device()));
                   },
                   1});
  table.push_back({"one_hot",
                   {{{2, 3, 5}}, whole_numbers({2, 3}, 5)},
                   {},
                   [](In x, Settings) { return x[0] * one_hot(as_int(x[1]), 5, x[0].dtype()); },
                   1});
}

// Losses are wider than bfloat16, and the table wants each output in its input's type.
void add_losses(Table& table) {
  const auto labelled = [](In x, Settings s) {
    return cast(s.empty() ? cross_entropy(x[0], as_int(x[1])) : cross_entropy(x[0], as_int(x[1]), s[0]), x[0].dtype());
  };
  table.push_back({"cross_entropy", {{{6, 37}, -4, 4}, whole_numbers({6}, 37)}, {}, labelled, 1});
  table.push_back({"cross_entropy", {{{2, 3, 5, 4}, -200, 200}, whole_numbers({2, 3, 5}, 4)}, {}, labelled, 1});
  table.push_back({"cross_entropy", {{{19, 3}}, whole_numbers({19}, 4)}, {3}, labelled, 1});
  table.push_back({"soft_cross_entropy", {{{6, 7}, -4, 4}, {{6, 7}, 0, 0.3}}, {}, [](In x, Settings) {
                     return cast(cross_entropy(x[0], x[1]), x[0].dtype());
                   }});
  table.push_back(
      {"mse_loss", {{{3, 7}}, {{3, 7}}}, {}, [](In x, Settings) { return cast(mse_loss(x[0], x[1]), x[0].dtype()); }});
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
  for (const std::vector<int>& range : {std::vector{3, 1, 7, 2}, {2, 0, 5, 4}, {1, 1, 3, 5}}) {
    table.push_back({"slice", {x4}, range, [](In x, Settings s) { return slice(x[0], s[0], s[1], s[2], s[3]); }});
  }
  for (const int axis : {0, 2, 3}) {
    table.push_back({"flip", {{{2, 3, 5, 16}}}, {axis}, [](In x, Settings s) { return flip(x[0], s[0]) + 2 * x[0]; }});
  }
  table.push_back({"squeeze", {{{2, 1, 5}}}, {-2}, [](In x, Settings s) { return squeeze(x[0], s[0]); }});
  table.push_back({"unsqueeze", {{{2, 3, 5}}}, {-2}, [](In x, Settings s) { return unsqueeze(x[0], s[0]); }});
  table.push_back({"flatten", {x4}, {1, -2}, [](In x, Settings s) { return flatten(x[0], s[0], s[1]); }});
  // The settings are the axis, the two amounts, and 0 for a constant or else 1 more than the PadMode.
  for (const std::vector<int>& settings : {std::vector{3, 2, 1, 0}, {2, 4, 1, 1}, {1, 0, 4, 2}, {2, 2, 5, 3}}) {
    table.push_back({"pad", {x4}, settings, [](In x, Settings s) {
                       return s[3] == 0 ? pad(x[0], s[0], s[1], s[2], 0.5)
                                        : pad(x[0], s[0], s[1], s[2], PadMode(s[3] - 1));
                     }});
  }
  table.push_back(
      {"pixel_shuffle", {{{2, 3, 2, 18}}}, {3}, [](In x, Settings s) { return pixel_shuffle(x[0], s[0]); }});
  table.push_back(
      {"pixel_unshuffle", {{{2, 4, 6, 3}}}, {2}, [](In x, Settings s) { return pixel_unshuffle(x[0], s[0]); }});
  table.push_back({"tril", {x4}, {1}, [](In x, Settings s) { return tril(x[0], s[0]); }});
  table.push_back({"triu", {{{6, 4}}}, {-2}, [](In x, Settings s) { return triu(x[0], s[0]); }});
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
  // The second setting is the first diagonal that is hidden. At 0, the first query sees no key.
  const auto masked = [](In x, Settings s) {
    return attention(x[0], x[1], x[2], s[0], x[3] + triu(full(x[3].spec(), -INFINITY), s[1]));
  };
  table.push_back({"masked_attention", {{{2, 7, 12}}, {{2, 9, 12}}, {{2, 9, 12}}, parameter({7, 9})}, {3, 1}, masked});
  table.push_back(
      {"masked_attention", {{{2, 2, 3, 8}}, {{2, 5, 8}}, {{2, 5, 8}}, parameter({2, 1, 6, 5})}, {2, 0}, masked});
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

  // The settings are stride, padding and dilation, each for the height and the width, and then the groups.
  const auto oblong = [&](bool transposed, const Shape& image, const Shape& weight, Settings settings) {
    table.push_back({transposed ? "conv_transpose2d_by_axis" : "conv2d_by_axis",
                     {{image}, parameter(weight), parameter({transposed ? weight[3] * settings[6] : weight[0]})},
                     settings,
                     [transposed](In x, Settings s) {
                       const ConvOptions options{{s[0], s[1]}, {s[2], s[3]}, {s[4], s[5]}, s[6]};
                       return transposed ? conv_transpose2d(x[0], x[1], x[2], options)
                                         : conv2d(x[0], x[1], x[2], options);
                     }});
  };
  oblong(false, {1, 6, 8, 16}, {16, 1, 7, 16}, {1, 1, 0, 3, 1, 1, 1});
  oblong(false, {2, 9, 8, 3}, {16, 5, 3, 3}, {2, 1, 2, 0, 1, 2, 1});
  oblong(false, {2, 9, 8, 3}, {16, 3, 3, 3}, {2, 1, 1, 1, 1, 1, 1});      // almost a stem
  oblong(false, {2, 12, 12, 32}, {32, 3, 3, 32}, {1, 1, 0, 2, 1, 1, 1});  // Winograd's
  oblong(false, {1, 8, 9, 24}, {24, 3, 3, 1}, {1, 1, 2, 1, 2, 1, 24});    // depthwise
  oblong(false, {1, 8, 9, 24}, {24, 3, 3, 1}, {1, 1, 0, 1, 1, 1, 24});
  oblong(false, {1, 9, 5, 8}, {8, 7, 1, 1}, {1, 2, 3, 0, 1, 1, 8});
  oblong(true, {2, 3, 4, 8}, {8, 2, 3, 6}, {2, 3, 0, 1, 2, 1, 1});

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

  const auto windows = [](In x, Settings s) { return avg_pool2d(x[0], {s[0], s[1], s[2]}); };
  table.push_back({"avg_pool2d", {{{2, 7, 8, 19}}}, {3, 2, 1}, windows});
  table.push_back({"avg_pool2d", {{{1, 5, 4, 3}}}, {2, 1, 1}, windows});
  table.push_back({"avg_pool2d", {{{1, 20, 35, 1}}}, {31, 1, 15}, windows});
  const auto nearest = [](In x, Settings s) { return resize_nearest(x[0], s[0], s[1]); };
  table.push_back({"resize_nearest", {{{2, 3, 5, 19}}}, {6, 15}, nearest});
  table.push_back({"resize_nearest", {{{1, 11, 4, 3}}}, {4, 7}, nearest});

  const auto warp = [](In x, Settings) { return affine_warp(x[0], x[1]); };
  table.push_back({"affine_warp", {{{3, 9, 7, 4}}, parameter({3, 2, 3})}, {}, warp});
  table.push_back({"affine_warp", {{{2, 5, 6, 1}}, parameter({2, 2, 3}, -2, 2)}, {}, warp});
  table.push_back({"affine_grid", {{{2, 2, 3}}}, {3, 5}, [](In x, Settings s) {
                     return cast(affine_grid(x[0], s[0], s[1]), x[0].dtype());
                   }});
  const auto sample = [](In x, Settings) { return grid_sample(x[0], x[1]); };
  table.push_back({"grid_sample", {{{2, 5, 7, 37}}, parameter({2, 4, 3, 2}, -1.4, 1.4)}, {}, sample});
  table.push_back({"grid_sample", {{{1, 6, 4, 1}}, parameter({1, 11, 13, 2}, -1.4, 1.4)}, {}, sample});
  table.push_back({"grid_sample", {{{3, 1, 2, 16}}, parameter({3, 2, 2, 2}, -3, 3)}, {}, sample});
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
  const auto grouped = [](In x, Settings s) { return group_norm(x[0], s[0], x[1], x[2]); };
  table.push_back({"group_norm", with_parameters({{2, 3, 5, 24}, 15, 17}), {4}, grouped});
  table.push_back({"group_norm", with_parameters({{3, 7, 6}}), {6}, grouped});
  table.push_back({"batch_norm_training", with_parameters({{0, 3, 3, 4}}), {}, batch});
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
                         add_norms, add_contrast, add_indexing, add_losses}) {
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
