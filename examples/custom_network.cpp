// A small U-Net of one's own, through the same loop, checkpoints, scores and report as the papers' networks.
#include <fovea/fovea.h>

using namespace fovea;

class SmallUNet final : public Network {
 public:
  explicit SmallUNet(const ModulePath& at) : Network(at), head_(at / "head", kWidth, 1, k1x1) {
    for (int level = 0; level < 3; ++level) {
      down_.emplace_back(at / "down" / level, level == 0 ? 3 : kWidth, kWidth, Conv2dOptions{.stride = 2});
      up_.emplace_back(at / "up" / level, kWidth, kWidth);
    }
  }

  Tensor loss(const Tensors& logits, const Tensor& mask) const override {
    return bce_loss(logits[0], mask) + iou_loss(logits[0], mask);
  }

 private:
  static constexpr int kWidth = 24;

  Tensors forward(const Tensor& image) const override {
    Tensors maps = {image};
    for (const ConvBnRelu& down : down_) maps.push_back(down(maps.back()));
    Tensor x = up_[2](maps[3]);
    for (const int level : {1, 0}) x = up_[level](maps[level + 1] + resize_like(x, maps[level + 1]));
    return {resize_like(head_(x), image)};
  }

  std::vector<ConvBnRelu> down_, up_;
  Conv2d head_;
};

int main(int argc, char** argv) try {
  if (argc != 4) fail("usage: custom_network TRAINING_DATA TEST_DATA RUN_FOLDER");
  TrainOptions options = {.data = argv[1], .out = argv[3], .test = {argv[2]}};
  options.model.size = 64;
  options.recipe.lr = 5e-3;
  options.recipe.lr_step = 12;
  options.epochs = 15;
  options.resume = true;
  const TrainResult result = train<SmallUNet>(options);
  for (const SetScores& set : result.scores) fmt::print("S-measure on {}: {:.3f}\n", set.dataset, set.scores.sm);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
