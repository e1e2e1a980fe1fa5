#include "fovea/io/onnx.h"

#include <doctest/doctest.h>

#include "fovea/base/file.h"
#include "fovea/models/config.h"
#include "fovea/models/export.h"
#include "fovea/nn/layers.h"
#include "fovea/nn/losses.h"
#include "fovea/ops/ops.h"
#include "tests/support/noise.h"
#include "tests/support/op_table.h"
#include "tests/support/scratch_folder.h"

// Values are checked with onnx_interpreter.h here, and with real runtimes by bench/check_onnx.py.

#ifdef FOVEA_ONNX

#include <onnx/checker.h>
#include <onnx/shape_inference/implementation.h>

#include <algorithm>

#include "tests/io/onnx_interpreter.h"

namespace fovea::testing {
namespace {

using doctest::Contains;

// Passes the file that `write` makes through ONNX's checker and its strict shape inference.
onnx::GraphProto checked(const std::function<void(const std::filesystem::path&)>& write) {
  const ScratchFolder folder;
  write(folder / "model.onnx");
  onnx::ModelProto model;
  REQUIRE(model.ParseFromString(read_file(folder / "model.onnx")));
  onnx::checker::check_model(model);
  onnx::shape_inference::InferShapes(model, onnx::OpSchemaRegistry::Instance(), {true, 1});
  return model.graph();
}

onnx::GraphProto exported(const std::function<Tensor(const Tensor&)>& function, const Shape& sample) {
  return checked([&](const auto& path) { export_onnx(path, function, sample); });
}

Tensor as_in_onnx(const Tensor& x) { return x.rank() == 4 ? permute(x, {0, 3, 1, 2}) : x; }

// The relative error of the exported function on these inputs. With `open_batch`, their first axes stay open.
double export_error(const std::function<Tensor(const Tensors&)>& function, const Tensors& inputs, bool open_batch) {
  std::vector<OnnxInput> declared;
  Tensors given;
  for (const Tensor& x : inputs) {
    declared.push_back(
        {fmt::format("x{}", declared.size()), open_batch ? x.shape().with(0, -1) : x.shape(), x.dtype()});
    given.push_back(as_in_onnx(x));
  }
  const auto as_list = [&](const Tensors& x) { return Tensors{function(x)}; };
  const onnx::GraphProto graph = checked([&](const auto& path) { export_onnx(path, declared, {"y"}, as_list); });
  return relative_error(run_onnx(graph, given).at(0), as_in_onnx(function(inputs)), 0.1);
}

Tensor floats(uint64_t seed, const Shape& shape, double low = -1, double high = 1) {
  return cast(noise(seed, shape, low, high), DType::float32).to(Device::cpu());
}

std::string ops_of(const onnx::GraphProto& graph) {
  std::string text;
  for (const auto& node : graph.node()) text += node.op_type() + " ";
  return text;
}

std::string shape_of(const onnx::ValueInfoProto& value) {
  std::string text;
  for (const auto& size : value.type().tensor_type().shape().dim()) {
    text += (size.has_dim_param() ? size.dim_param() : std::to_string(size.dim_value())) + " ";
  }
  return text;
}

struct Opaque : Primitive {
  std::string name() const override { return "opaque"; }
  Specs infer(const Specs& inputs) const override { return inputs; }
};

struct Exportable final : Opaque, OnnxRule {
  std::vector<std::string> to_onnx(OnnxGraph& graph, const std::vector<std::string>& inputs) const override {
    return {graph.add("Elu", inputs, {{"alpha", 0.5F}})};
  }
};

TEST_CASE("every case of the op table exports, and gives the op's values") {
  for (const OpCase& test : op_table()) {
    if (test.op == "random_uniform" || test.op == "all_reduce") continue;  // These are for training alone.
    const std::string name = test.name();
    CAPTURE(name);
    const auto function = [&](const Tensors& x) { return test.function(x, test.settings); };
    double error = 1;
    CHECK_NOTHROW(error = export_error(function, test.make_inputs(DType::float32), false));
    CHECK(error <= tolerance(DType::float32));
  }
}

TEST_CASE("indexing, sampling and layers export for any batch size") {
  const ModulePath root(1);
  const Embedding embedding(root / "embedding", 11, 8);
  const GroupNorm norm(root / "norm", 2, 8);
  const Dropout dropout(root / "dropout");
  const Linear head(root / "head", 8, 11);
  const auto next_token = [&](const Tensors& x) {
    const Tensor tokens = dropout(norm(embedding(x[0]))), future = triu(full({{5, 5}}, -INFINITY), 1);
    const Tensor logits = head(attention(tokens, tokens, tokens, 2, future));
    return cumsum(flip(argmax(logits + one_hot(x[0], 11), -1), 1), 1);
  };
  CHECK(export_error(next_token, {cast(noise(0, {3, 5}, 0, 11), DType::int32)}, true) == 0);

  const auto warp = [](const Tensors& x) {
    const Tensor padded = pad(pad(affine_warp(x[0], x[1]), 1, 1, 1, PadMode::reflect), 2, 0, 1, 0.5);
    const Tensor pixels = flatten(pixel_shuffle(slice(padded, 1, 0, 6, 2), 2), 1, 2),
                 best = argmax(pixels, 1, KeepAxes::yes);
    return scatter_add(pixels, best, gather(pixels, best, 1), 1);
  };
  CHECK(export_error(warp, {floats(1, {3, 4, 5, 8}), floats(2, {3, 2, 3})}, true) < 1e-5);
}

TEST_CASE("losses export for a fixed batch size") {
  const auto loss = [](const Tensors& x) { return cross_entropy(x[0], x[1]) + mse_loss(x[0], tanh(x[0])); };
  CHECK(export_error(loss, {floats(0, {6, 4}), cast(noise(1, {6}, 0, 4), DType::int32)}, false) < 1e-5);
}

TEST_CASE("both networks export, channels first and for any batch, with their maps and logits") {
  for (const ModelConfig& config :
       {ModelConfig{.model = "pasnet", .backbone = "pvt_v2_b0"}, {.model = "paanet", .backbone = "resnet18"}}) {
    const auto network = make_network(config);
    const onnx::GraphProto graph = checked([&](const auto& path) { export_network(path, *network, 32, {}, true); });
    CHECK(graph.input(0).name() + " " + shape_of(graph.input(0)) == "image batch 3 32 32 ");
    CHECK(graph.output(0).name() + " " + shape_of(graph.output(0)) == "saliency batch 1 32 32 ");
    CHECK(graph.output(1).name() == "logits");
    const Tensor image = floats(0, {2, 32, 32, 3}), logits = as_in_onnx((*network)(image)[0]);
    const Tensors outputs = run_onnx(graph, {as_in_onnx(image)});
    evaluate(outputs);
    CHECK(relative_error(outputs.at(1), logits) < 1e-4);
    CHECK(relative_error(outputs.at(0), sigmoid(logits)) < 1e-4);
    // OpenCV 4 refuses a Shape with `start` or `end`.
    for (const auto& node : graph.node()) {
      if (node.op_type() == "Shape") CHECK(node.attribute_size() == 0);
    }
  }
}

TEST_CASE("the exported contrast operator stays within float16's range, for large pixels and for none") {
  const Tensor x_taps = floats(1, {512, 3, 2, 1}), y_taps = floats(2, {512, 2, 3, 1});
  const auto contrast = [&](const Tensor& x) { return contrast_operator(x, x_taps, y_taps); };
  const onnx::GraphProto graph = exported(contrast, {3, 3, 512});
  for (const double size : {0.0, 1e-3, 0.02, 1.0, 3000.0}) {
    CAPTURE(size);
    const Tensor x = floats(0, {1, 3, 3, 512}, 0, size);
    double largest = 0;
    const auto observe = [&](const Tensor& value) { largest = std::max(largest, amax(abs(value)).item()); };
    CHECK(relative_error(run_onnx(graph, {as_in_onnx(x)}, observe).at(0), as_in_onnx(contrast(x)), 1e-6) < 1e-5);
    CHECK(largest <= 65504);
  }
}

TEST_CASE("layer norm and softmax are ONNX's own, and a linear layer on tokens is a matrix product") {
  const auto function = [](const Tensor& x) { return softmax(layer_norm(x, ones({4}), zeros({4})), 1); };
  CHECK(ops_of(exported(function, {3, 4})) == "LayerNormalization Softmax Identity ");
  const auto project = [](const Tensor& x) { return linear(x, ones({2, 4})); };
  CHECK(ops_of(exported(project, {3, 4})) == "Reshape Reshape MatMul Reshape Reshape Identity ");
}

TEST_CASE("what does not depend on the input is stored, and images need no transposing") {
  const Tensor weight = ones({4, 3, 3, 2});
  const auto function = [&](const Tensor& x) { return max_pool2d(relu(conv2d(x, exp(weight)) + ones({4}))); };
  CHECK(ops_of(exported(function, {8, 8, 2})) == "Conv Add Relu MaxPool Identity ");
}

TEST_CASE("a user's primitive exports by its own rule, or is refused by name") {
  CHECK(ops_of(exported([](const Tensor& x) { return apply<Exportable>({x}); }, {3})) == "Elu Identity ");
  CHECK_THROWS_WITH(exported([](const Tensor& x) { return apply<Opaque>({x}); }, {3}),
                    Contains("opaque has neither an ONNX rule nor a definition"));
}

TEST_CASE("what would fix the batch size is refused") {
  CHECK_THROWS_WITH(exported(
                        [](const Tensor& x) {
                          return concat({x, ones({1, 3})}, 0);
                        },
                        {3}),
                    Contains("extends the batch"));
  CHECK_THROWS_WITH(exported([](const Tensor& x) { return x - mean(x); }, {3}), Contains("reduces over the batch"));
  CHECK_THROWS_WITH(exported([](const Tensor& x) { return slice(x, 0, 1, x.size(0)); }, {3}),
                    Contains("cuts the batch"));
  CHECK_THROWS_WITH(exported([](const Tensor& x) { return x + arange(x.size(0)); }, {}), Contains("the batch's size"));
  CHECK_THROWS_WITH(exported([](const Tensor& x) { return x / x.size(0); }, {3}), Contains("the size of the batch"));
}

}  // namespace
}  // namespace fovea::testing

#else

TEST_CASE("a build without ONNX says so") {
  const fovea::testing::ScratchFolder folder;
  CHECK_THROWS_WITH(fovea::export_onnx(folder / "model.onnx", fovea::relu, {3}), doctest::Contains("FOVEA_ONNX"));
}

#endif
