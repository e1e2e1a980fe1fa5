#include <algorithm>
#include <array>

#include "fovea/autograd/grad.h"
#include "fovea/ops/ops.h"
#include "tests/cuda/devices.h"
#include "tests/support/noise.h"
#include "tests/support/op_table.h"

namespace fovea::testing {
namespace {

using Table = std::vector<OpCase>;
using In = const Tensors&;
using Settings = const std::vector<int>&;

// All cases go into one program, so that their kernels compile together.
void check_against_cpu(const Table& table, Device device, DType dtype) {
  const std::string type = to_string(dtype);
  CAPTURE(type);
  std::vector<Tensors> results;
  Tensors all;
  for (const OpCase& test : table) {
    results.push_back(test.cpu_only ? Tensors{} : test.with_gradients(test.make_inputs(dtype, device)));
    all.insert(all.end(), results.back().begin(), results.back().end());
  }
  evaluate(all);
  for (size_t i = 0; i < table.size(); ++i) {
    const std::string name = table[i].name();
    CAPTURE(name);
    const Tensors expected = table[i].with_gradients(table[i].make_inputs(DType::float64, Device::cpu(), dtype));
    evaluate(expected);
    for (size_t result = 0; result < results[i].size(); ++result) {
      CAPTURE(result);
      CHECK(relative_error(results[i][result], expected[result], 0.1) <= tolerance(dtype));
    }
  }
}

void check_against_cpu(const Table& table, Device device) {
  for (const DType dtype : {DType::float32, DType::bfloat16}) check_against_cpu(table, device, dtype);
}

OpInput parameter(const Shape& shape, double range = 1) { return {shape, -range, range, true}; }

// Cases that a library does, with every epilogue.
Table library_cases() {
  Table table;
  for (const OpCase& test : op_table()) {
    if (test.op.starts_with("conv") || test.op == "matmul" || test.op == "linear") table.push_back(test);
  }
  // The settings are whether there is a residual, and the activation. Gradients would keep the epilogue from forming.
  const auto with_epilogue = [](In x, Settings s) {
    const bool transposed = x[0].size(3) == x[1].size(0) && x[0].size(3) != x[3].size(3);
    const ConvOptions options{.padding = int(x[1].size(1) / 2),
                              .groups = transposed ? 1 : int(x[0].size(3) / x[1].size(3))};
    Tensor y = transposed ? conv_transpose2d(x[0], x[1], x[2], options) : conv2d(x[0], x[1], x[2], options);
    if (s[0] != 0) y = y + x[3];
    return s[1] == 0 ? y : s[1] == 1 ? relu(y) : s[1] == 2 ? prelu(y, x[4]) : gelu(y);
  };
  const std::vector<std::array<Shape, 3>> shapes = {
      {{{2, 3, 5, 24}, {40, 1, 1, 24}, {2, 3, 5, 40}}}, {{{2, 3, 5, 24}, {24, 1, 1, 40}, {2, 3, 5, 40}}},
      {{{1, 4, 5, 16}, {24, 3, 3, 16}, {1, 4, 5, 24}}}, {{{1, 5, 4, 32}, {32, 3, 3, 8}, {1, 5, 4, 32}}},
      {{{2, 5, 6, 12}, {12, 3, 3, 1}, {2, 5, 6, 12}}},  {{{1, 5, 6, 2}, {3, 3, 3, 2}, {1, 5, 6, 3}}}};
  for (const auto& [image, weight, output] : shapes) {
    for (const std::vector<int>& settings : {std::vector{0, 1}, {1, 0}, {1, 1}, {1, 2}, {0, 3}}) {
      const OpInput channels = parameter({output[3]});
      table.push_back(
          {"epilogue", {{image}, parameter(weight, 0.3), channels, {output}, channels}, settings, with_epilogue, 0});
    }
  }
  // Windows that tile the image; its second use gives the input's gradient an epilogue.
  table.push_back({"spatial reduction",
                   {{{2, 8, 12, 128}}, parameter({24, 4, 4, 128}, 0.1), parameter({24})},
                   {},
                   [](In x, Settings) {
                     const Tensor shift = mean(x[0]);
                     return conv2d(x[0], x[1], x[2], {.stride = 4}) + shift;
                   }});
  table.push_back({"matmul", {{{3, 0}}, {{0, 5}}}, {}, [](In x, Settings) { return matmul(x[0], x[1]); }});
  table.push_back(
      {"conv2d", {{{0, 3, 3, 4}}, parameter({6, 3, 3, 4})}, {}, [](In x, Settings) { return conv2d(x[0], x[1]); }});
  return table;
}

// Sizes at which own kernels change their ways: several blocks to a sum, tiles that overhang, limits passed.
Table awkward_cases() {
  Table table;
  const auto axes = [](Settings s) { return Axes(s.begin(), s.end()); };
  for (const auto& [shape, along] : std::vector<std::pair<Shape, std::vector<int>>>{{{70001}, {0}},
                                                                                    {{3000, 24}, {0}},
                                                                                    {{3, 20000}, {1}},
                                                                                    {{5, 9000}, {0}},
                                                                                    {{3, 700, 72}, {1}},
                                                                                    {{4000, 16}, {1}},
                                                                                    {{40, 3, 400}, {0, 2}}}) {
    table.push_back({"sum and amax", {{shape, -0.5}}, along, [=](In x, Settings s) {
                       return stack({mean(widen(x[0]) * 2, axes(s)), amax(widen(x[0]), axes(s))}, 0);
                     }});
  }
  table.push_back({"unaligned views", {{{6, 40}}, {{8, 6}}}, {}, [](In x, Settings) {
                     return slice(x[0], 1, 3, 11) * slice(x[0], 1, 16, 24) + transpose(x[1]);
                   }});
  table.push_back({"concat", {{{2, 3}}}, {}, [](In x, Settings) { return concat(Tensors(70, x[0]), 1); }, 0});
  // A head reads equal parts where they are, and others from their concat.
  for (const auto& [first, second] : {std::pair{1, 1}, {6, 6}, {2, 5}}) {
    const std::vector<OpInput> inputs = {
        {{2, 3, 5, first}}, {{2, 3, 5, second}}, parameter({1, 1, 1, 2 * first + second}), parameter({1})};
    table.push_back({"head", inputs, {}, [](In x, Settings) {
                       return conv2d(concat({x[0], x[1], x[0]}, 3), x[2], x[3]);
                     }});
  }
  table.push_back({"integers",
                   {{{5, 24}, 0, 255}},
                   {},
                   [](In x, Settings) {
                     const Tensor bytes = concat({cast(x[0], DType::uint8), cast(x[0] / 2, DType::uint8)}, 1);
                     return cast(concat({cast(bytes, DType::int32), cast(-x[0], DType::int32)}, 1), DType::float32);
                   },
                   0});

  const auto depthwise = [&](const Shape& image, int64_t height, int64_t width, Settings settings) {
    table.push_back({"depthwise", {{image}, parameter({image[3], height, width, 1})}, settings, [](In x, Settings s) {
                       return conv2d(x[0], x[1], {s[0], s[1], s[2], int(x[0].size(3))});
                     }});
  };
  depthwise({3, 33, 30, 8}, 3, 3, {1, 1, 1});
  depthwise({1, 11, 13, 80}, 3, 3, {1, 6, 6});
  depthwise({2, 9, 11, 6}, 3, 3, {1, 0, 2});
  depthwise({1, 4, 5, 4}, 3, 3, {1, 4, 1});
  depthwise({1, 9, 8, 3}, 7, 7, {1, 3, 1});
  depthwise({1, 6, 7, 4}, 1, 3, {1, 1, 1});
  depthwise({1, 9, 9, 2}, 8, 8, {1, 1, 1});
  table.push_back(
      {"depthwise and gelu", {{{2, 7, 5, 24}}, parameter({24, 3, 3, 1}), parameter({24})}, {}, [](In x, Settings) {
         return gelu(conv2d(x[0], x[1], x[2], {.padding = 1, .groups = 24}));
       }});

  // Biases before and after it, and a second use of its input, give its gradients' kernel all that it can take on.
  for (const auto& [shape, dilation] : {std::pair{Shape{3, 19, 22, 72}, 1}, {Shape{2, 7, 9, 5}, 3}}) {
    const OpInput channels = parameter({shape[3]});
    table.push_back({"depthwise between biases",
                     {{shape}, channels, parameter({shape[3], 3, 3, 1}), channels},
                     {dilation},
                     [](In x, Settings s) {
                       const Tensor biased = cast(widen(x[0]) + x[1], x[0].dtype());
                       return conv2d(biased, x[2], x[3], {1, s[0], s[0], int(biased.size(3))}) + biased;
                     }});
  }
  for (const Shape& shape : {Shape{2, 19, 21, 128}, Shape{1, 3, 3, 132}}) {
    table.push_back(
        {"contrast", {{shape}, parameter({shape[3], 3, 2, 1}), parameter({shape[3], 2, 3, 1})}, {}, [](In x, Settings) {
           return contrast_operator(x[0], x[1], x[2]);
         }});
  }

  for (const Shape& shape : {Shape{3000, 8}, Shape{9, 1024}, Shape{5, 1023}, Shape{3, 1030}, Shape{7, 1}}) {
    const std::vector<OpInput> inputs = {{shape, -1, 3}, parameter({shape[1]}), parameter({shape[1]})};
    table.push_back({"layer_norm", inputs, {}, [](In x, Settings) { return layer_norm(x[0], x[1], x[2], 0.01); }});
  }
  table.push_back({"batch_norm", {{{5, 30, 31, 24}, 2, 4}, parameter({24}), parameter({24})}, {}, [](In x, Settings) {
                     return batch_norm_training(x[0], x[1], x[2]).output;
                   }});

  const auto attend = [](In x, Settings s) { return attention(x[0], x[1], x[2], s[0]); };
  for (const auto& [queries, keys, width] : {std::array{330, 64, 64}, {70, 17, 48}, {33, 200, 16}, {5, 300, 16}}) {
    table.push_back(
        {"attention", {{{1, queries, 2 * width}, -2, 2}, {{1, keys, 2 * width}}, {{1, keys, 2 * width}}}, {2}, attend});
  }
  // Scores far apart, so that each chunk of keys rescales what the earlier ones gave.
  table.push_back({"attention", {{{2, 150, 32}, -4, 4}, {{2, 257, 32}, -3, 3}, {{2, 257, 32}}}, {1}, attend});
  table.push_back({"attention to halves", {{{2, 20, 64}}, {{2, 9, 128}}}, {}, [](In x, Settings) {
                     const Tensors halves = split(x[1], 2, 2);
                     return attention(x[0], halves[0], halves[1], 2);
                   }});
  table.push_back(
      {"resize", {{{1, 2, 2, 1}}}, {96, 100}, [](In x, Settings s) { return resize_bilinear(x[0], s[0], s[1]); }});
  table.push_back({"singular warp",
                   {{{2, 5, 6, 3}}, parameter({2, 1, 3})},
                   {},
                   [](In x, Settings) {
                     return affine_warp(x[0], concat({x[1], x[1]}, 1));
                   },
                   1});
  return table;
}

// In bfloat16, convolutions with few channels to a group: every way to fill a block, and tiles that overhang.
Table narrow_cases() {
  Table table;
  // The settings are stride, padding, and whether an epilogue follows.
  const auto convolve = [](In x, Settings s) {
    const Tensor y = conv2d(x[0], x[1], x[2], {s[0], s[1], 1, int(x[0].size(3) / x[1].size(3))});
    return s[2] != 0 ? prelu(y + x[0], x[2]) : y;
  };
  const auto add = [&](const Shape& image, const Shape& weight, Settings settings, size_t differentiable = 0) {
    table.push_back(
        {"narrow", {{image}, parameter(weight, 0.3), parameter({weight[0]})}, settings, convolve, differentiable});
  };
  add({3, 35, 18, 32}, {32, 3, 3, 8}, {1, 1, 1});
  add({1, 5, 4, 48}, {48, 3, 3, 2}, {1, 1, 0});
  add({1, 9, 17, 128}, {128, 3, 3, 4}, {2, 1, 0});
  add({2, 11, 37, 64}, {64, 3, 3, 16}, {2, 0, 0});
  add({1, 6, 7, 128}, {128, 3, 3, 32}, {1, 1, 1});
  add({1, 3, 3, 128}, {128, 3, 3, 64}, {1, 2, 0});
  add({1, 1, 20, 48}, {80, 1, 3, 48}, {1, 0, 0});
  // Stems, which become such convolutions on squares of pixels.
  add({2, 21, 18, 3}, {32, 7, 7, 3}, {4, 3, 0}, 3);
  add({1, 9, 12, 1}, {16, 5, 3, 1}, {3, 1, 0}, 3);
  add({1, 5, 6, 4}, {24, 3, 3, 4}, {1, 1, 0}, 3);
  return table;
}

// Loops that lie beside a kernel, but must not run inside it. A matrix product takes no loop, so those between two are
// neither batched with other cases' nor results.
Table loops_to_leave_alone() {
  const auto mixed = [](const Tensor& x) { return matmul(x, x, {.transpose_b = true}); };
  const std::vector<OpInput> inputs = {{{8, 8}}, parameter({8}), parameter({8})};
  Table table;
  const auto add = [&](const char* name, const std::function<Tensor(const Tensor&, In)>& middle) {
    table.push_back({name, inputs, {}, [=](In x, Settings) { return mixed(middle(mixed(x[0]) + x[0], x)); }, 0});
  };
  add("read before the norm", [=](const Tensor& y, In x) {
    const Tensor earlier = mixed(y);
    return matmul(earlier, layer_norm(y, x[1], x[2]));
  });
  add("read after the norm", [](const Tensor& y, In x) { return layer_norm(y, x[1], x[2]) + y; });
  add("also the norm's weight", [](const Tensor& y, In x) {
    const Tensor row = tanh(widen(reshape(slice(y, 0, 0, 1), {8})));
    return reshape(layer_norm(row, row, x[2]), {2, 4});
  });
  add("on the gradient of the norm's weight", [](const Tensor& y, In x) {
    return reshape(grad({layer_norm(y, x[1], x[2])}, {x[0]}, {x[1]})[0] * 2, {2, 4});
  });
  add("with integers",
      [](const Tensor& y, In x) { return layer_norm(y, x[1], x[2]) * cast(cast(x[0] * 4, DType::int32), y.dtype()); });
  return table;
}

// Graphs that look like those which a special kernel takes, and differ in one respect.
Table near_misses() {
  Table table = loops_to_leave_alone();
  const auto filter = [](const Tensor& x, const Tensor& weight, int padding = 1, int dilation = 1) {
    return conv2d(x, weight, {1, padding, dilation, 4});
  };
  const std::vector<OpInput> inputs = {
      {{2, 5, 6, 4}}, parameter({4, 3, 3, 1}), parameter({4, 3, 3, 1}), parameter({4}), parameter({2, 1, 1, 4})};
  const auto add = [&](const char* name, const std::function<Tensor(In)>& function, size_t differentiable = 5) {
    table.push_back({name, inputs, {}, [=](In x, Settings) { return function(x); }, differentiable});
  };
  add("two filters of one image", [=](In x) { return filter(x[0], x[1]) + filter(x[0], x[2]); });
  // The second filter of each has a weight's gradient and no input's, and the first one's is near at hand.
  const auto beside = [=](In x, double factor, int dilation) {
    const Tensor first = filter(x[0], x[1]);
    return first + filter(stop_gradient(x[0]), x[2], dilation, dilation) * factor;
  };
  add("the same gradient", [=](In x) { return beside(x, 1, 1); });
  add("another gradient", [=](In x) { return beside(x, 2, 1); });
  add("another dilation", [=](In x) { return beside(x, 1, 2); });
  add("a larger output", [](In x) { return conv2d(x[0], x[1], x[3], {.padding = 2, .groups = 4}); });
  add("a bias for each image", [=](In x) { return filter(cast(x[0] + x[4], x[0].dtype()), x[1]); });
  add("gelu after a residual", [=](In x) { return gelu(filter(x[0], x[1]) + x[0]); });
  add(
      "a gradient's maximum",
      [=](In x) {
        const Tensor y = filter(x[0], x[1]);
        const Tensors gradients = grad({y}, {y}, {x[0], x[1]});
        return amax(widen(gradients[0]), {0, 1, 2}) + sum(gradients[1], {1, 2, 3});
      },
      0);

  const auto convolve = [&](const Shape& image, const Shape& weight, bool transposed, ConvOptions options) {
    const OpInput bias = parameter({transposed ? weight[3] * options.groups : weight[0]});
    table.push_back({"convolution", {{image}, parameter(weight, 0.3), bias}, {}, [=](In x, Settings) {
                       return transposed ? conv_transpose2d(x[0], x[1], x[2], options)
                                         : conv2d(x[0], x[1], x[2], options);
                     }});
  };
  convolve({1, 3, 4, 8}, {8, 2, 2, 4}, true, {.stride = 2, .padding = 1});
  convolve({1, 3, 4, 8}, {8, 2, 2, 4}, true, {.stride = 2, .groups = 2});
  convolve({1, 7, 8, 3}, {16, 3, 3, 3}, false, {.dilation = 2});
  convolve({1, 7, 8, 16}, {16, 3, 3, 16}, false, {.dilation = 2});
  table.push_back({"values before keys", {{{1, 5, 16}}, {{1, 9, 32}}}, {}, [](In x, Settings) {
                     const Tensors halves = split(x[1], 2, 2);
                     return attention(x[0], halves[1], halves[0], 1);
                   }});
  return table;
}

TEST_CASE("near misses of special kernels agree with the CPU") {
  check_against_cpu(near_misses(), simulate_with_guards(kSmallGpu, with_reference_kernels()), DType::bfloat16);
  take_kernels_seen();
}

TEST_CASE("narrow convolutions agree with the CPU") {
  check_against_cpu(narrow_cases(), simulate_with_guards(kSmallGpu, with_reference_kernels()), DType::bfloat16);
  check_kernels_compile();
}

TEST_CASE("the op table agrees with the CPU, with reference kernels") {
  check_against_cpu(op_table(), simulate_with_guards(kSmallGpu, with_reference_kernels()));
  check_kernels_compile();
}

TEST_CASE("products and convolutions agree with the CPU, with simulated libraries") {
  simulation() = {.own_kernel_ms = 10};  // so that no rival takes a library's place
  check_against_cpu(library_cases(), simulate_with_guards(kSmallGpu));
  simulation() = {};
  check_kernels_compile();
}

TEST_CASE("products and convolutions agree with the CPU, where own kernels win") {
  check_against_cpu(library_cases(), simulate_with_guards(kWideGpu), DType::bfloat16);
  check_kernels_compile();
}

TEST_CASE("awkward shapes agree with the CPU") {
  check_against_cpu(awkward_cases(), simulate_with_guards(kSmallGpu), DType::bfloat16);
  check_against_cpu(awkward_cases(), simulate_with_guards(kWideGpu), DType::float32);
  check_kernels_compile();
}

TEST_CASE("a GPU with no bfloat16 instructions runs every family") {
  Table table;
  for (const OpCase& test : op_table()) {
    const auto same_op = [&](const OpCase& other) { return other.op == test.op; };
    if (test.inputs[0].shape.rank() == 4 && std::none_of(table.begin(), table.end(), same_op)) table.push_back(test);
  }
  check_against_cpu(table, simulate(kOldGpu, with_reference_kernels()), DType::bfloat16);
  check_kernels_compile(75);
}

GPU_TEST_CASE("the op table agrees with the CPU") { check_against_cpu(op_table(), Device::cuda()); }
GPU_TEST_CASE("products and convolutions agree with the CPU") { check_against_cpu(library_cases(), Device::cuda()); }
GPU_TEST_CASE("narrow convolutions agree with the CPU") { check_against_cpu(narrow_cases(), Device::cuda()); }
GPU_TEST_CASE("awkward shapes agree with the CPU") { check_against_cpu(awkward_cases(), Device::cuda()); }

}  // namespace
}  // namespace fovea::testing
