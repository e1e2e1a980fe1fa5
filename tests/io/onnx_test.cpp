#include "fovea/io/onnx.h"

#include <doctest/doctest.h>

#include "fovea/base/file.h"
#include "fovea/models/config.h"
#include "fovea/ops/ops.h"
#include "tests/support/scratch_folder.h"

// These check the files' form. bench/check_onnx.py checks their values, with ONNX Runtime.

#ifdef FOVEA_ONNX

#include <onnx/checker.h>
#include <onnx/shape_inference/implementation.h>

namespace fovea::testing {
namespace {

using doctest::Contains;

// Passes it through ONNX's checker and its strict shape inference.
onnx::GraphProto exported(const std::function<Tensor(const Tensor&)>& function, const Shape& sample) {
  const ScratchFolder folder;
  export_onnx(folder / "model.onnx", function, sample);
  onnx::ModelProto model;
  REQUIRE(model.ParseFromString(read_file(folder / "model.onnx")));
  onnx::checker::check_model(model);
  onnx::shape_inference::InferShapes(model, onnx::OpSchemaRegistry::Instance(), {true, 1});
  return model.graph();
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

TEST_CASE("both networks export, channels first and for any batch") {
  for (const ModelConfig& config :
       {ModelConfig{.backbone = "pvt_v2_b0"}, {.model = "paanet", .backbone = "resnet18"}}) {
    const auto network = make_network(config);
    const onnx::GraphProto graph = exported([&](const Tensor& x) { return sigmoid((*network)(x)[0]); }, {64, 64, 3});
    CHECK(shape_of(graph.input(0)) == "batch 3 64 64 ");
    CHECK(shape_of(graph.output(0)) == "batch 1 64 64 ");
  }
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
}

}  // namespace
}  // namespace fovea::testing

#else

TEST_CASE("a build without ONNX says so") {
  const fovea::testing::ScratchFolder folder;
  CHECK_THROWS_WITH(fovea::export_onnx(folder / "model.onnx", fovea::relu, {3}), doctest::Contains("FOVEA_ONNX"));
}

#endif
