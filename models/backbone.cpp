#include "fovea/models/backbone.h"

#include "fovea/models/dinov2.h"
#include "fovea/models/pvt.h"
#include "fovea/models/resnet.h"
#include "fovea/models/vgg.h"

namespace fovea {
namespace {

BackboneInfo pvt(const std::string& variant, const PvtLayout& layout) {
  return {"pvt_v2_" + variant, "timm/pvt_v2_" + variant + ".in1k",
          [=](const ModulePath& at, const BackboneOptions& options) {
            return std::make_shared<PvtV2>(at, layout, options.drop_path);
          }};
}

BackboneInfo resnet(const std::string& name, const std::string& weights, const ResNetLayout& layout) {
  return {name, "timm/" + name + "." + weights,
          [=](const ModulePath& at, const BackboneOptions& options) {
            return std::make_shared<ResNet>(at, layout, options.stem_stride);
          },
          true};
}

BackboneInfo dinov2(const std::string& variant, int64_t width) {
  return {
      "dinov2_" + variant, "facebook/dinov2-" + variant,
      [=](const ModulePath& at, const BackboneOptions& /*options*/) { return std::make_shared<DinoV2>(at, width); }};
}

}  // namespace

Tensors Backbone::operator()(const Tensor& image) const {
  Tensors maps;
  run([&] {
    maps = forward(image);
    if (maps.empty() || maps.size() != widths_.size()) {
      fail("the backbone returned {} maps, but its `widths_` lists {}", maps.size(), widths_.size());
    }
    return maps.back();
  });
  return maps;
}

void Backbone::load(const Safetensors& file) const {
  load_state(state(), {adopt(without_wrapper_prefixes(file.tensors)), {}, file.source});
}

StoredTensors Backbone::adopt(StoredTensors tensors) const {
  for (const char* classifier : {"head.", "fc.", "classifier.", "pre_logits."}) {
    std::erase_if(tensors, [&](const auto& named) { return named.first.starts_with(classifier); });
  }
  return tensors;
}

Registry<BackboneInfo>& backbones() {
  static Registry<BackboneInfo> table(
      "backbone",
      {
          pvt("b0", {.depths = {2, 2, 2, 2}, .widths = {32, 64, 160, 256}}),
          pvt("b1", {.depths = {2, 2, 2, 2}}),
          pvt("b2", {.depths = {3, 4, 6, 3}}),
          pvt("b2_li", {.depths = {3, 4, 6, 3}, .linear = true}),
          pvt("b3", {.depths = {3, 4, 18, 3}}),
          pvt("b4", {.depths = {3, 8, 27, 3}}),
          pvt("b5", {.depths = {3, 6, 40, 3}, .mlp_ratios = {4, 4, 4, 4}}),
          resnet("resnet18", "a1_in1k", {.depths = {2, 2, 2, 2}, .bottleneck = false}),
          resnet("resnet34", "a1_in1k", {.depths = {3, 4, 6, 3}, .bottleneck = false}),
          resnet("resnet50", "a1_in1k", {.depths = {3, 4, 6, 3}}),
          resnet("resnet101", "a1_in1k", {.depths = {3, 4, 23, 3}}),
          resnet("resnext101_32x4d", "gluon_in1k", {.depths = {3, 4, 23, 3}, .groups = 32, .group_width = 4}),
          resnet("resnext101_32x8d", "tv_in1k", {.depths = {3, 4, 23, 3}, .groups = 32, .group_width = 8}),
          {"vgg16", "timm/vgg16.tv_in1k",
           [](const ModulePath& at, const BackboneOptions& /*options*/) { return std::make_shared<Vgg16>(at); }},
          dinov2("small", 384),
          dinov2("base", 768),
      });
  return table;
}

}  // namespace fovea
