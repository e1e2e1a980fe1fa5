#pragma once

#include "fovea/models/blocks.h"
#include "fovea/models/config.h"
#include "fovea/models/contrast.h"

// Equation numbers are the paper's; docs/networks.md says how its gaps are filled.

namespace fovea {

// A feature-preprocessing (FP) module. The coarsest does not upsample.
class Preprocess final : public Layer {
 public:
  Preprocess(const ModulePath& at, int64_t in, int64_t out, bool upsample);

 private:
  Tensor forward(const Tensor& x) const override { return out_(inner_(up_ ? (*up_)(x) : x)); }

  int64_t middle_;
  std::optional<ConvTranspose2d> up_;
  ConvBnPrelu inner_;
  Conv2d out_;
};

// One order of a saliency-feature-extraction (SFE) module.
class Sfem final : public Layer {
 public:
  Sfem(const ModulePath& at, int64_t in, int64_t width, int kernel)
      : Layer(at), embed_(at / "embed", in, width, {.kernel = kernel}), contrast_(at / "contrast", width) {}

 private:
  Tensor forward(const Tensor& x) const override { return contrast_(embed_(x)); }

  ConvBnPrelu embed_;
  Contrast contrast_;
};

// A feature-aggregation (FA) module, which ends in one map's logits.
class Aggregate final : public Layer {
 public:
  Aggregate(const ModulePath& at, int64_t width)
      : Layer(at), inner_(at / "inner", width, width), head_(at / "head", width, 1, k1x1) {}

 private:
  Tensor forward(const Tensor& x) const override { return head_(inner_(x)); }

  ConvBnPrelu inner_;
  Conv2d head_;
};

// A 1x1 convolution over several maps' logits that starts as their mean.
class Fusion final : public Layer {
 public:
  Fusion(const ModulePath& at, int64_t maps);

 private:
  Tensor forward(const Tensor& x) const override { return conv2d(x, weight_, bias_); }

  Tensor weight_, bias_;
};

// Its loss, equations 5 and 6, is Network's own.
class PaaNet final : public Network {
 public:
  PaaNet(const ModulePath& at, const ModelConfig& config);

  const Backbone* backbone() const override { return backbone_.get(); }

 private:
  Tensors forward(const Tensor& image) const override;

  std::shared_ptr<Backbone> backbone_;
  std::vector<Preprocess> fp_;
  std::vector<Sequential> sfe_;
  std::vector<Aggregate> fa_;
  Fusion fuse_;
};

}  // namespace fovea
