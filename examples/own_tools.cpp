// A backbone, a network and a loss of one's own, with all of Fovea's executables around them:
//   own_tools train --model pyramid --backbone-weights none --data DUTS-TR --out runs/pyramid
//   own_tools predict --weights runs/pyramid photo.jpg --cutout --out photo.png
#include <fovea/fovea.h>

using namespace fovea;

// Five convolutions, each of which halves the image.
class Plain final : public Backbone {
 public:
  explicit Plain(const ModulePath& at) : Backbone(at) {
    widths_ = {16, 16, 32, 32, 64};
    for (size_t i = 0; i < widths_.size(); ++i) {
      stages_.emplace_back(at / "stages" / i, i == 0 ? 3 : widths_[i - 1], widths_[i], Conv2dOptions{.stride = 2});
    }
  }

 private:
  Tensors forward(const Tensor& image) const override {
    Tensors maps;
    for (const ConvBnRelu& stage : stages_) maps.push_back(stage(maps.empty() ? image : maps.back()));
    return maps;
  }

  std::vector<ConvBnRelu> stages_;
};

// A feature pyramid on any backbone: from coarse to fine, each level is added to the one before, enlarged.
class Pyramid final : public Network {
 public:
  Pyramid(const ModulePath& at, const ModelConfig& config)
      : Network(at),
        backbone_(config.backbone_info().make(at / "backbone", {})),
        smooth_(at / "smooth", kWidth, kWidth),
        head_(at / "head", kWidth, 1, k1x1) {
    for (const int64_t width : backbone_->widths())
      lateral_.emplace_back(at / "lateral" / lateral_.size(), width, kWidth, k1x1);
  }

  const Backbone* backbone() const override { return backbone_.get(); }

 private:
  static constexpr int kWidth = 24;

  Tensors forward(const Tensor& image) const override {
    const Tensors maps = (*backbone_)(image);
    Tensor x = lateral_.back()(maps.back());
    for (int i = backbone_->levels() - 2; i >= 0; --i) x = lateral_[i](maps[i]) + resize_like(x, maps[i]);
    return {resize_like(head_(smooth_(x)), image)};
  }

  std::shared_ptr<Backbone> backbone_;
  std::vector<ConvBnRelu> lateral_;
  ConvBnRelu smooth_;
  Conv2d head_;
};

// Cross-entropy in which the pixels within two of the mask's edge count five times.
Tensor edge_loss(const Tensor& logits, const Tensor& mask) {
  const PoolOptions around = {.kernel = 5, .stride = 1, .padding = 2};
  const Tensor near_edge = max_pool2d(mask, around) + max_pool2d(-mask, around);
  return mean((1 + 4 * near_edge) * (softplus(logits) - logits * mask));
}

int main(int argc, char** argv) try {
  backbones().add({.name = "plain", .make = [](const ModulePath& at, const BackboneOptions& /*options*/) {
                     return std::make_shared<Plain>(at);
                   }});
  losses().add({"edge", edge_loss});
  networks().add({.name = "pyramid",
                  .make = construct<Pyramid>,
                  .backbone = "plain",
                  .defaults = {{"loss", "edge"}, {"lr", "5e-3"}}});
  return tools_main(argc, argv);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
