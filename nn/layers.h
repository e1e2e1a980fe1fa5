#pragma once

#include <limits>
#include <optional>

#include "fovea/nn/module.h"
#include "fovea/ops/ops.h"

// Every layer's result has its input's type: for mixed precision, cast a network's input to bfloat16.

namespace fovea {

// How a weight is drawn. All but the first start the bias at zero.
enum class Init {
  pytorch,       // uniform within 1 / sqrt(fan in)
  he,            // normal with variance 2 / fan out, as in timm's ResNet and VGG
  he_per_group,  // the same with one group's fan out, as in PVTv2
  transformer,   // normal with deviation 0.02
};

// What the layers with a weight [O, ..., C] and perhaps a bias share.
class WeightedLayer : public Layer {
 public:
  Tensor weight, bias;

 protected:
  // A `bias_size` of 0 gives no bias.
  WeightedLayer(const ModulePath& at, const Shape& weight_shape, int64_t bias_size, Init init, int groups = 1);
};

struct LinearOptions {
  bool bias = true;
  Init init = Init::pytorch;
};

// Over the last axis.
class Linear final : public WeightedLayer {
 public:
  Linear(const ModulePath& at, int64_t in, int64_t out, LinearOptions options = {})
      : WeightedLayer(at, {out, in}, options.bias ? out : 0, options.init) {}

 private:
  Tensor forward(const Tensor& x) const override { return linear(x, weight, bias); }
};

struct Conv2dOptions {
  // Stands for dilation * (kernel - 1) / 2, with which an odd kernel keeps the size at stride 1.
  static constexpr int kKeepSize = std::numeric_limits<int>::min();

  HeightWidth kernel = 3;
  HeightWidth stride = 1;
  HeightWidth padding = kKeepSize;
  HeightWidth dilation = 1;
  int groups = 1;
  bool bias = true;
  Init init = Init::pytorch;
};

class Conv2d final : public WeightedLayer {
 public:
  Conv2d(const ModulePath& at, int64_t in, int64_t out, Conv2dOptions options = {});

 private:
  Tensor forward(const Tensor& x) const override { return conv2d(x, weight, bias, options_); }

  ConvOptions options_;
};

class ConvTranspose2d final : public WeightedLayer {
 public:
  ConvTranspose2d(const ModulePath& at, int64_t in, int64_t out, Conv2dOptions options = {});

 private:
  Tensor forward(const Tensor& x) const override { return conv_transpose2d(x, weight, bias, options_); }

  ConvOptions options_;
};

struct BatchNormOptions {
  double epsilon = 1e-5;
  double momentum = 0.1;
  double initial_weight = 1;
};

// In training, each call moves the running statistics, also where one step makes several calls.
class BatchNorm2d final : public Layer {
 public:
  BatchNorm2d(const ModulePath& at, int64_t channels, BatchNormOptions options = {})
      : Layer(at),
        weight(parameter("weight", full({{channels}}, options.initial_weight))),
        bias(parameter("bias", zeros({channels}))),
        running_mean(buffer("running_mean", zeros({channels}))),
        running_var(buffer("running_var", ones({channels}))),
        options_(options) {}

  Tensor weight, bias, running_mean, running_var;

 private:
  Tensor forward(const Tensor& x) const override;

  BatchNormOptions options_;
};

// Normalises over the last axis, or over as many last axes as `shape` has.
class LayerNorm final : public Layer {
 public:
  LayerNorm(const ModulePath& at, int64_t channels, double epsilon = 1e-5) : LayerNorm(at, Shape{channels}, epsilon) {}
  LayerNorm(const ModulePath& at, const Shape& shape, double epsilon = 1e-5);

  Tensor weight, bias;

 private:
  Tensor forward(const Tensor& x) const override;

  double epsilon_;
};
// On a channels-last image, the last axis holds the channels.
using ChannelNorm = LayerNorm;

class GroupNorm final : public Layer {
 public:
  GroupNorm(const ModulePath& at, int groups, int64_t channels, double epsilon = 1e-5);

  Tensor weight, bias;

 private:
  Tensor forward(const Tensor& x) const override { return group_norm(x, groups_, weight, bias, epsilon_); }

  int groups_;
  double epsilon_;
};

// From int32 indices of any shape to their rows of `weight`, along a new last axis. The result has the weight's type.
class Embedding final : public Layer {
 public:
  Embedding(const ModulePath& at, int64_t rows, int64_t width)
      : Layer(at), weight(parameter("weight", initial_random().normal({rows, width}))) {}

  Tensor weight;

 private:
  Tensor forward(const Tensor& indices) const override { return take(weight, indices, 0); }
};

class PRelu final : public Layer {
 public:
  PRelu(const ModulePath& at, int64_t channels) : Layer(at), weight(parameter("weight", full({{channels}}, 0.25))) {}

  Tensor weight;

 private:
  Tensor forward(const Tensor& x) const override { return prelu(x, weight); }
};

// In training, zeroes each element with the given probability and scales up the others.
class Dropout : public Layer {
 public:
  explicit Dropout(const ModulePath& at, double probability = 0.5);

 private:
  Tensor forward(const Tensor& x) const final;
  // The shape of the random draws, which broadcasts to the input's.
  virtual Shape draws_for(const Shape& input) const { return input; }

  double probability_;
};

// The same for whole samples, as stochastic depth does to a residual branch.
class DropPath final : public Dropout {
 public:
  DropPath(const ModulePath& at, double probability) : Dropout(at, probability) {}

 private:
  Shape draws_for(const Shape& input) const override;
};

// Any op without parameters as a layer, for a Sequential: `layers.add<Lambda>(relu)`.
class Lambda final : public Layer {
 public:
  Lambda(const ModulePath& at, std::function<Tensor(const Tensor&)> function)
      : Layer(at), function_(std::move(function)) {}

 private:
  Tensor forward(const Tensor& x) const override { return function_(x); }

  std::function<Tensor(const Tensor&)> function_;
};

}  // namespace fovea
