#pragma once

#include <optional>

#include "fovea/nn/module.h"
#include "fovea/ops/convolution.h"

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
  WeightedLayer(const ModulePath& at, const Shape& weight_shape, std::optional<int64_t> bias_size, Init init,
                int groups = 1);
};

struct LinearOptions {
  bool bias = true;
  Init init = Init::pytorch;
};

// Over the last axis.
class Linear final : public WeightedLayer {
 public:
  Linear(const ModulePath& at, int64_t in, int64_t out, LinearOptions options = {});

 private:
  Tensor forward(const Tensor& x) const override;
};

struct Conv2dOptions {
  int kernel = 3;
  int stride = 1;
  std::optional<int> padding;  // unless given, dilation * (kernel - 1) / 2, which keeps the size at stride 1
  int dilation = 1;
  int groups = 1;
  bool bias = true;
  Init init = Init::pytorch;
};

class Conv2d final : public WeightedLayer {
 public:
  Conv2d(const ModulePath& at, int64_t in, int64_t out, Conv2dOptions options = {});

 private:
  Tensor forward(const Tensor& x) const override;

  ConvOptions options_;
};

class ConvTranspose2d final : public WeightedLayer {
 public:
  ConvTranspose2d(const ModulePath& at, int64_t in, int64_t out, Conv2dOptions options = {});

 private:
  Tensor forward(const Tensor& x) const override;

  ConvOptions options_;
};

struct BatchNormOptions {
  double epsilon = 1e-5;
  double momentum = 0.1;
  double initial_weight = 1;
};

class BatchNorm2d final : public Layer {
 public:
  BatchNorm2d(const ModulePath& at, int64_t channels, BatchNormOptions options = {});

  Tensor weight, bias, running_mean, running_var;

 private:
  Tensor forward(const Tensor& x) const override;

  BatchNormOptions options_;
};

// Layer norm over the channels.
class ChannelNorm final : public Layer {
 public:
  ChannelNorm(const ModulePath& at, int64_t channels, double epsilon = 1e-5);

  Tensor weight, bias;

 private:
  Tensor forward(const Tensor& x) const override;

  double epsilon_;
};

class PRelu final : public Layer {
 public:
  PRelu(const ModulePath& at, int64_t channels);

  Tensor weight;

 private:
  Tensor forward(const Tensor& x) const override;
};

// In training, zeroes whole samples with the given probability and scales up the others.
class DropPath final : public Layer {
 public:
  DropPath(const ModulePath& at, double probability);

 private:
  Tensor forward(const Tensor& x) const override;

  double probability_;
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
