#include "fovea/models/backbone.h"

#include "fovea/models/pvt.h"
#include "fovea/models/resnet.h"
#include "fovea/models/vgg.h"

namespace fovea {
namespace {

BackboneInfo pvt(const std::string& variant, const PvtLayout& layout) {
  return {"pvt_v2_" + variant, "timm/pvt_v2_" + variant + ".in1k", BackboneFamily::pvt,
          [=](const ModulePath& at, const BackboneOptions& options) {
            return std::make_shared<PvtV2>(at, layout, options.drop_path);
          }};
}

BackboneInfo resnet(const std::string& name, const std::string& weights, const ResNetLayout& layout) {
  return {name, "timm/" + name + "." + weights, BackboneFamily::resnet,
          [=](const ModulePath& at, const BackboneOptions& options) {
            return std::make_shared<ResNet>(at, layout, options.stem_stride);
          }};
}

}  // namespace

Tensors Backbone::operator()(const Tensor& image) const {
  Tensors maps;
  run([&] {
    maps = forward(image);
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

const std::vector<BackboneInfo>& known_backbones() {
  static const std::vector<BackboneInfo> kKnown = {
      pvt("b0", {.depths = {2, 2, 2, 2}, .widths = {32, 64, 160, 256}}),
      pvt("b1", {.depths = {2, 2, 2, 2}}),
      pvt("b2", {.depths = {3, 4, 6, 3}}),
      pvt("b2_li", {.depths = {3, 4, 6, 3}, .linear = true}),
      pvt("b3", {.depths = {3, 4, 18, 3}}),
      pvt("b4", {.depths = {3, 8, 27, 3}}),
      pvt("b5", {.depths = {3, 6, 40, 3}, .mlp_ratios = {4, 4, 4, 4}}),
      resnet("resnet18", "a1_in1k", {.depths = {2, 2, 2, 2}, .bottleneck = false}),
      resnet("resnet50", "a1_in1k", {.depths = {3, 4, 6, 3}}),
      resnet("resnext101_32x4d", "gluon_in1k", {.depths = {3, 4, 23, 3}, .groups = 32, .group_width = 4}),
      resnet("resnext101_32x8d", "tv_in1k", {.depths = {3, 4, 23, 3}, .groups = 32, .group_width = 8}),
      {"vgg16", "timm/vgg16.tv_in1k", BackboneFamily::vgg,
       [](const ModulePath& at, const BackboneOptions& /*options*/) { return std::make_shared<Vgg16>(at); }},
  };
  return kKnown;
}

const BackboneInfo& find_backbone(const std::string& name) {
  std::string names;
  for (const BackboneInfo& info : known_backbones()) {
    if (info.name == name) return info;
    names += (names.empty() ? "" : ", ") + info.name;
  }
  fail("unknown backbone \"{}\"; choose from {}", name, names);
}

StoredTensors renamed(const StoredTensors& tensors, const std::function<std::string(std::string)>& new_name) {
  StoredTensors result;
  for (const auto& [name, tensor] : tensors) {
    const auto [place, is_new] = result.emplace(new_name(name), tensor);
    if (!is_new) fail("the weights hold {} under two names", place->first);
  }
  return result;
}

StoredTensors without_wrapper_prefixes(const StoredTensors& tensors) {
  return renamed(tensors, [](const std::string& name) {
    std::string_view rest = name;
    while (rest.starts_with("module.") || rest.starts_with("_orig_mod.")) rest.remove_prefix(rest.find('.') + 1);
    return std::string(rest);
  });
}

}  // namespace fovea
