#include "fovea/nn/layers.h"

#include <doctest/doctest.h>

#include <cmath>

#include "fovea/autograd/grad.h"
#include "fovea/autograd/gradcheck.h"
#include "fovea/compiler/assign.h"
#include "fovea/compiler/compile.h"
#include "fovea/nn/gradcheck.h"
#include "fovea/nn/losses.h"
#include "fovea/ops/ops.h"
#include "fovea/tensor/node.h"
#include "tests/support/module_gradcheck.h"
#include "tests/support/noise.h"

namespace fovea::testing {
namespace {

using doctest::Approx;
using doctest::Contains;

std::string names_of(const NamedTensors& named) {
  std::string text;
  for (const NamedTensor& item : named) text += item.name + " ";
  return text;
}

struct Small final : Layer {
  explicit Small(const ModulePath& at) : Layer(at), body(at / "body"), head(at / "head", 4, 2, {.bias = false}) {
    body.add<Conv2d>(3, 4);
    body.add<BatchNorm2d>(4);
    body.add<Lambda>(relu);
  }
  Tensor forward(const Tensor& x) const override { return head(body(x)); }

  Sequential body;
  Linear head;
};

TEST_CASE("tensors have PyTorch's names, and freezing keeps a part out of training") {
  Small net{ModulePath()};
  CHECK(names_of(net.body.state()) == "0.weight 0.bias 1.weight 1.bias 1.running_mean 1.running_var ");
  CHECK(names_of(net.named_parameters()) == "head.weight body.0.weight body.0.bias body.1.weight body.1.bias ");
  net.body.freeze();
  CHECK(names_of(net.named_parameters()) == "head.weight ");
  CHECK(net.all_parameters().size() == 5);

  const ForwardPass pass({.training = true});
  net(ones({2, 3, 3, 3}));
  CHECK(net.body.state()[4].tensor.to_vector() == std::vector<float>(4, 0));
}

TEST_CASE("mistakes in building are named") {
  const ModulePath root;
  const Linear first(root / "a", 1, 1);
  CHECK_THROWS_WITH(Linear(root / "a", 1, 1), Contains("tensors are named a.weight"));
  CHECK_THROWS_WITH(Linear(root / "b", 0, 1), Contains("\"b\" would have a weight of shape [1, 0]"));
  CHECK_THROWS_WITH(Conv2d(root / "c", 6, 4, {.groups = 4}), Contains("into 4 groups"));
  CHECK_THROWS_WITH(DropPath(root / "d", 1), Contains("below 1"));
}

TEST_CASE("ops carry their module's path, and a module's output can be tapped") {
  const Small net{ModulePath()};
  const ForwardPass pass;
  CHECK(std::string(net(ones({1, 3, 3, 3})).value().node->scope) == "head");
  CHECK(pass.output_of("body.1").shape() == Shape{1, 3, 3, 4});
  CHECK_THROWS_WITH(pass.output_of("body.7.x"), Contains("nearest are: body.0, body.1, body.2"));
  CHECK_THROWS_WITH(pass.output_of("tail"), Contains("nearest are: body, head"));
}

TEST_CASE("weights are drawn lazily, from the seed, with the right spread") {
  const auto drawn = [](Init init, uint64_t seed = 0) {
    return Conv2d(ModulePath(seed), 64, 256, {.groups = 4, .init = init});
  };
  const auto deviation = [&](Init init) { return std::sqrt(mean(square(drawn(init).weight)).item()); };
  const auto near = [](double value) { return Approx(value).epsilon(0.02).scale(0); };
  CHECK_FALSE(drawn(Init::he).weight.value().node->evaluated());
  CHECK(deviation(Init::pytorch) == near(1 / std::sqrt(3.0 * 144)));
  CHECK(deviation(Init::he) == near(std::sqrt(2.0 / (9 * 256))));
  CHECK(deviation(Init::he_per_group) == near(std::sqrt(2.0 / (9 * 64))));
  CHECK(deviation(Init::transformer) == near(0.02));
  CHECK(amax(abs(drawn(Init::pytorch).bias)).item() == near(1.0 / 12));
  CHECK(amax(abs(drawn(Init::he).bias)).item() == 0);
  // PyTorch takes a transposed convolution's fan in from its output channels.
  CHECK(amax(ConvTranspose2d(ModulePath(), 256, 16, {.kernel = 2}).weight).item() == near(1.0 / 8));
  CHECK(drawn(Init::he).weight.to_vector() == drawn(Init::he).weight.to_vector());
  CHECK(drawn(Init::he).weight.to_vector() != drawn(Init::he, 1).weight.to_vector());
}

TEST_CASE("batch norm keeps running statistics in training, and uses them otherwise") {
  const BatchNorm2d norm(ModulePath(), 1);
  const Tensor x = Tensor::from({1.F, 2.F, 3.F, 6.F}, {2, 2, 1, 1});
  auto train = compile([&](const Tensor& batch) {
    const ForwardPass pass({.training = true});
    return norm(batch);
  });
  auto infer = compile([&](const Tensor& batch) { return norm(batch); });
  CHECK(infer(x).to_vector()[3] == Approx(6).epsilon(1e-4));
  CHECK(train(x).to_vector()[3] == Approx(3 / std::sqrt(3.5)));
  CHECK(norm.running_mean.item() == Approx(0.3));
  CHECK(norm.running_var.item() == Approx(0.9 + 1.4 / 3));
  CHECK(norm.bias.item() == 0);  // It started as the same expression as the mean.
  CHECK(infer(x).to_vector()[3] == Approx(5.7 / std::sqrt(0.9 + 1.4 / 3)).epsilon(1e-4));
}

TEST_CASE("a batch norm that is called twice in a step moves its statistics twice") {
  const BatchNorm2d compiled(ModulePath(), 1), plain(ModulePath(), 1);
  const auto siamese = [](const BatchNorm2d& norm, const Tensor& x) {
    const ForwardPass pass({.training = true});
    const Tensor first = norm(x);
    return first + norm(10 * x);
  };
  const Tensor x = Tensor::from({1.F, 2.F, 3.F, 6.F}, {2, 2, 1, 1});
  CHECK(relative_error(compile([&](const Tensor& in) { return siamese(compiled, in); })(x), siamese(plain, x)) < 1e-6);
  for (const BatchNorm2d& norm : {compiled, plain}) {
    CHECK(norm.running_mean.item() == Approx(0.9 * 0.3 + 3));
    CHECK(norm.running_var.item() == Approx(0.9 * (0.9 + 1.4 / 3) + 140.0 / 3));
  }
}

TEST_CASE("an empty batch gives batch norm gradients of zero, and leaves its statistics alone") {
  const BatchNorm2d norm(ModulePath(), 2);
  const ForwardPass pass({.training = true});
  for (const Tensor& gradient : grad(sum(norm(ones({0, 3, 3, 2}))), norm.parameters())) {
    CHECK(gradient.to_vector() == std::vector<float>{0, 0});
  }
  CHECK(norm.running_var.to_vector() == std::vector<float>{1, 1});
}

TEST_CASE("dropout drops single elements in training, and nothing otherwise") {
  const Dropout dropout(ModulePath(), 0.25);
  CHECK(amin(dropout(ones({100}))).item() == 1);
  const ForwardPass pass({.training = true, .random = Random(1)});
  const Tensor first = dropout(ones({1, 8000}));
  CHECK(mean(equal(first, 0)).item() == Approx(0.25).epsilon(0.02));
  CHECK(amax(first).item() == Approx(4.0 / 3));
  CHECK(first.to_vector() != dropout(ones({1, 8000})).to_vector());
}

TEST_CASE("an embedding looks up rows, and a convolution keeps the size with a kernel of any shape") {
  const Embedding embedding(ModulePath(), 5, 3);
  const Tensor rows = embedding(Tensor::from<int32_t>({4, 1}, {1, 2}));
  CHECK(rows.shape() == Shape{1, 2, 3});
  CHECK(slice(rows, 1, 0, 1).to_vector() == slice(embedding.weight, 0, 4, 5).to_vector());
  const Tensor x = ones({1, 16, 16, 2});
  CHECK(Conv2d(ModulePath(), 2, 2, {.kernel = {1, 7}})(x).shape() == x.shape());
  CHECK(Conv2d(ModulePath(), 2, 2, {.kernel = {1, 7}, .padding = {0, 3}})(x).shape() == x.shape());
  CHECK(Conv2d(ModulePath(), 2, 2, {.stride = {2, 1}, .padding = 0})(x).shape() == Shape{1, 7, 14, 2});
}

TEST_CASE("a shape error names the innermost module") {
  const Small net{ModulePath() / "net"};
  CHECK_THROWS_WITH(
      net(ones({1, 3, 8, 8})),
      "in the module \"net.body.0\": conv2d: input [1, 3, 8, 8] has 8 channels, but weight [4, 3, 3, 3] in 1 "
      "groups expects 3. Images are channels-last: if this one is [N, C, H, W], pass permute(x, {0, 2, 3, 1})");
}

TEST_CASE("gradcheck takes a float32 layer as it is, names a wrong parameter, and changes nothing") {
  const ModulePath root;
  const Small net(root / "net");
  const Dropout dropout(root / "dropout");
  const Tensor x = noise(0, {2, 3, 3, 3});
  auto compiled = compile([&](const Tensor& in) { return net(in); });
  const std::vector<float> before = compiled(cast(x, DType::float32)).to_vector();
  CHECK(gradcheck(net, x, {.max_elements = 4}).failure == "");
  CHECK(gradcheck(Embedding(root / "embedding", 3, 2), arange(3)).failure == "");
  {
    const ForwardPass pass({.training = true});
    CHECK(gradcheck(net, [&](const Tensors& in) { return dropout(net(in[0])); }, {x}, {.max_elements = 4}).failure ==
          "");
    const auto wrong = [&](const Tensors& in) { return net(in[0]) + stop_gradient(sum(net.head.weight)); };
    CHECK(gradcheck(net, wrong, {x}, {.max_elements = 4}).failure.starts_with("gradcheck: head.weight, element"));
  }
  CHECK(compiled(cast(x, DType::float32)).to_vector() == before);
  CHECK(relative_error(net(cast(x, DType::float32)), Tensor::from(before, {2, 3, 3, 2})) < 1e-6);
}

TEST_CASE("drop-path drops whole samples, each by its own key") {
  const DropPath drop(ModulePath(), 0.25);
  std::vector<uint64_t> keys;
  for (uint64_t sample = 0; sample < 2000; ++sample) keys.push_back(random_key({sample}));
  const auto dropped = [&](const std::vector<uint64_t>& batch) {
    const ForwardPass pass({.training = true, .random = Random(random_keys(batch))});
    return drop(ones({std::ssize(batch), 2, 3}));
  };
  const Tensor all = dropped(keys);
  CHECK(mean(equal(all, 0)).item() == Approx(0.25).epsilon(0.03));
  CHECK(amax(all).item() == Approx(4.0 / 3));
  CHECK(relative_error(amax(all, {1, 2}), mean(all, {1, 2})) < 1e-6);
  CHECK(dropped({keys.begin() + 10, keys.begin() + 40}).to_vector() == slice(all, 0, 10, 40).to_vector());
  CHECK(mean(drop(ones({100, 1}))).item() == 1);

  const ForwardPass without_keys({.training = true});
  CHECK_THROWS_WITH(drop(ones({1})), Contains("needs random numbers"));
}

TEST_CASE("every layer's gradients equal finite differences, and it keeps bfloat16") {
  const auto layers_in = [](DType dtype) {
    const ModulePath root(0, dtype);
    return std::vector<LayerPtr>{
        std::make_shared<Linear>(root / "linear", 4, 3),
        std::make_shared<Conv2d>(root / "conv", 4, 6, Conv2dOptions{.stride = 2, .dilation = 2, .groups = 2}),
        std::make_shared<ConvTranspose2d>(root / "transposed", 4, 3, Conv2dOptions{.kernel = 2, .stride = 2}),
        std::make_shared<BatchNorm2d>(root / "batch_norm", 4),
        std::make_shared<LayerNorm>(root / "layer_norm", 4),
        std::make_shared<LayerNorm>(root / "wide_norm", Shape{3, 4}),
        std::make_shared<GroupNorm>(root / "group_norm", 2, 4),
        std::make_shared<Dropout>(root / "dropout"),
        std::make_shared<PRelu>(root / "prelu", 4),
        std::make_shared<DropPath>(root / "drop_path", 0.3)};
  };
  const Tensor x = noise(0, {4, 5, 3, 4});
  for (const LayerPtr& layer : layers_in(DType::float64)) {
    CHECK_MESSAGE(module_gradcheck(*layer, [&] { return (*layer)(x); }, {x}) == "", layer->path());
  }
  const ForwardPass pass({.training = true, .random = Random(1)});
  for (const LayerPtr& layer : layers_in(DType::float32)) {
    CHECK_MESSAGE((*layer)(cast(x, DType::bfloat16)).dtype() == DType::bfloat16, layer->path());
  }
}

TEST_CASE("the check of a module's gradients names a wrong one") {
  const Linear layer(ModulePath(0, DType::float64), 3, 2);
  const Tensor x = noise(0, {4, 3});
  const auto wrong = [&] { return layer(x) + stop_gradient(0.01 * layer.bias); };
  CHECK(module_gradcheck(layer, wrong, {x}).starts_with("bias: "));
}

TEST_CASE("losses") {
  const Tensor logits = Tensor::from({0.F, 0.F, 200.F, -200.F}, {2, 2}),
               target = Tensor::from({1.F, 0.5F, 0.F, 0.F}, {2, 2});
  CHECK(bce_loss(logits, target).item() == Approx((2 * std::log(2) + 200) / 4));
  CHECK(iou_loss(logits, target).item() == Approx(1 - (1.75 / 2.75 + 1.0 / 2) / 2));
  for (const auto loss : {bce_loss, iou_loss}) {
    CHECK(loss(cast(logits, DType::bfloat16), target).dtype() == DType::float32);
    CHECK_THROWS_WITH(loss(logits, ones({2, 1})), Contains("differ in shape"));
    const auto function = [&](const Tensors& x) { return loss(x[0], x[1]); };
    CHECK(gradcheck(function, {noise(0, {2, 3, 4, 1}, -3, 3), noise(1, {2, 3, 4, 1}, 0, 1)}).failure == "");
  }
}

}  // namespace
}  // namespace fovea::testing
