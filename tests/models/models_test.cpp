#include <doctest/doctest.h>

#include "fovea/models/counts.h"
#include "fovea/models/dinov2.h"
#include "fovea/models/paanet.h"
#include "fovea/models/pasnet.h"
#include "fovea/models/pvt.h"
#include "fovea/models/resnet.h"
#include "fovea/ops/ops.h"
#include "fovea/tensor/node.h"
#include "tests/support/module_gradcheck.h"
#include "tests/support/noise.h"
#include "tests/support/scratch_folder.h"

namespace fovea::testing {
namespace {

using doctest::Contains;

constexpr PvtLayout kTinyPvt = {{1, 1, 1, 2}, {16, 16, 16, 16}, {2, 1, 1, 1}, {2, 2, 2, 1}, {2, 1, 1, 1}};

TEST_CASE("every paper module's gradients equal finite differences") {
  const ModulePath root(0, DType::float64);
  PvtLayout linear = kTinyPvt;
  linear.linear = true;
  const std::vector<LayerPtr> layers = {
      std::make_shared<ChannelAttention>(root / "channel", 16),
      std::make_shared<SpatialAttention>(root / "spatial"),
      std::make_shared<Srm>(root / "srm", 16, 16),
      std::make_shared<Dlrb>(root / "dlrb", 16, 3),
      std::make_shared<Preprocess>(root / "fp", 16, 5, true),
      std::make_shared<Contrast>(root / "contrast", 16),
      std::make_shared<Sfem>(root / "sfe", 16, 6, 3),
      std::make_shared<Aggregate>(root / "fa", 16),
      std::make_shared<Fusion>(root / "fusion", 16),
      std::make_shared<PatchEmbedding>(root / "embedding", 16, 4, 2),
      std::make_shared<PvtBlock>(root / "pvt", kTinyPvt, 0, 0.2),
      std::make_shared<PvtBlock>(root / "linear_pvt", linear, 0, 0),
      std::make_shared<ResidualBlock>(root / "basic", ResNetLayout{.bottleneck = false}, 16, 16, 1),
      std::make_shared<ResidualBlock>(root / "resnext", ResNetLayout{.groups = 2, .group_width = 2}, 16, 256, 2)};
  const Tensor x = noise(0, {2, 4, 4, 16}), finer = noise(1, {2, 8, 8, 3});
  for (const LayerPtr& layer : layers) {
    CHECK_MESSAGE(module_gradcheck(*layer, [&] { return (*layer)(x); }, {x}) == "", layer->path());
  }
  const Asfm asfm(root / "asfm", 3, 16);
  CHECK(module_gradcheck(asfm, [&] { return asfm(finer, x); }, {finer, x}) == "");
}

TEST_CASE("the contrast operator starts with Sobel's kernels") {
  const NamedTensors taps = Contrast(ModulePath(), 2).state();
  CHECK(taps[0].tensor.to_vector() == std::vector<float>{-1, 1, -2, 2, -1, 1, -1, 1, -2, 2, -1, 1});
  CHECK(taps[1].tensor.to_vector() == std::vector<float>{-1, -2, -1, 1, 2, 1, -1, -2, -1, 1, 2, 1});
}

TEST_CASE("the networks have the twin's sizes") {
  const auto hundredths_of_g = [](int64_t count) { return (count + 5'000'000) / 10'000'000; };
  const std::vector<ModuleCount> pasnet = count_modules(*make_network({}), 256);
  CHECK(pasnet[0].parameters == 58'475'185);
  CHECK(hundredths_of_g(pasnet[0].multiply_adds) == 1036);
  CHECK(hundredths_of_g(pasnet[0].multiply_adds + pasnet[0].attention_multiply_adds) == 1061);
  const ModuleCount paanet = count_modules(*make_network({.model = "paanet"}), 256)[0];
  CHECK(paanet.parameters == 102'395'851);
  CHECK(paanet.trained_parameters == 15'653'515);
  CHECK(hundredths_of_g(paanet.multiply_adds) == 2734);

  std::string paths;
  int64_t parameters = 0, multiply_adds = 0;
  for (const ModuleCount& part : std::vector(pasnet.begin() + 1, pasnet.end())) {
    paths += part.path + " ";
    parameters += part.parameters;
    multiply_adds += part.multiply_adds;
  }
  CHECK(paths == "backbone asfm coarse_head top srm decoder heads ");
  CHECK(parameters == pasnet[0].parameters);
  CHECK(multiply_adds == pasnet[0].multiply_adds);
}

TEST_CASE("the backbones have timm's sizes") {
  const std::map<std::string, int64_t> timm = {
      {"pvt_v2_b0", 3'409'760},         {"pvt_v2_b1", 13'496'000},        {"pvt_v2_b2", 24'849'856},
      {"pvt_v2_b2_li", 22'040'512},     {"pvt_v2_b3", 44'725'696},        {"pvt_v2_b4", 62'043'072},
      {"pvt_v2_b5", 81'443'008},        {"resnet18", 11'176'512},         {"resnet50", 23'508'032},
      {"resnext101_32x4d", 42'128'704}, {"resnext101_32x8d", 86'742'336}, {"vgg16", 14'714'688},
      {"resnet34", 21'284'672},         {"resnet101", 42'500'160},        {"dinov2_small", 22'056'192},
      {"dinov2_base", 86'579'712}};
  for (const BackboneInfo& info : backbones()) {
    int64_t count = 0;
    for (const Tensor& parameter : info.make(ModulePath() / "backbone", {})->parameters()) count += parameter.count();
    CHECK_MESSAGE(count == timm.at(info.name), info.name);
  }
}

TEST_CASE("in mixed precision every convolution but the last fusion is bfloat16, and logits are float32") {
  for (const ModelConfig& config : {ModelConfig{}, {.model = "paanet"}}) {
    const Tensors logits = (*make_network(config))(zeros({1, 64, 64, 3}, DType::bfloat16));
    for (const Tensor& map : logits) CHECK(map.dtype() == DType::float32);
    std::string wide;
    for (const Node* node : ancestors(logits)) {
      if (node->as<ImageConvolution>() != nullptr && node->outputs[0].dtype != DType::bfloat16) wide += node->scope;
    }
    CHECK(wide == (config.model == "paanet" ? "fuse" : ""));
  }
}

TEST_CASE("wrong settings are named") {
  CHECK_THROWS_WITH(make_network({.model = "unet"}), Contains("choose from pasnet, paanet"));
  CHECK_THROWS_WITH(make_network({.backbone = "pvt_b2"}), Contains("choose from pvt_v2_b0, pvt_v2_b1"));
  CHECK_THROWS_WITH(make_network({.model = "paanet", .backbone = "pvt_v2_b0"}),
                    Contains("needs a backbone with 5 levels"));
  CHECK_THROWS_WITH(make_network({.model = "paanet", .backbone = "dinov2_small", .stem_stride = 1}),
                    Contains("stem stride of dinov2_small"));
  CHECK_THROWS_WITH(make_network({.model = "paanet", .order = 0}), Contains("order must be from 1"));
  CHECK_THROWS_WITH(make_network({.model = "paanet", .stem_stride = 3}), Contains("1 or 2"));
  CHECK_THROWS_WITH(validate_image_size(250), Contains("224 and 256"));
  CHECK_THROWS_WITH(validate_image_size(0), Contains("32 and 64"));
  CHECK_NOTHROW(validate_image_size(32));
}

Safetensors saved(const Module& module) {
  const ScratchFolder folder;
  Snapshot(module.state()).save(folder / "w");
  return read_safetensors(folder / "w");
}

// Each pair is a text and what takes its place.
StoredTensors replaced(const StoredTensors& tensors, const std::vector<std::pair<std::string, std::string>>& pairs) {
  return renamed(tensors, [&](std::string name) {
    for (const auto& [from, to] : pairs) {
      if (const size_t at = name.find(from); at != std::string::npos) name.replace(at, from.size(), to);
    }
    return name;
  });
}

TEST_CASE("PVTv2's weights load under all three namings, with a classifier and a prefix") {
  const Safetensors timm = saved(PvtV2(ModulePath(1), kTinyPvt, 0));
  const StoredTensor head = timm.tensors.begin()->second;

  std::vector<std::pair<std::string, std::string>> pairs = {{"patch_embed.", "patch_embed1."},
                                                            {".dwconv.", ".dwconv.dwconv."}};
  for (int i = 0; i < 4; ++i) {
    pairs.emplace_back(fmt::format("stages.{}.downsample", i), fmt::format("patch_embed{}", i + 1));
    pairs.emplace_back(fmt::format("stages.{}.blocks", i), fmt::format("block{}", i + 1));
    pairs.emplace_back(fmt::format("stages.{}.norm", i), fmt::format("norm{}", i + 1));
  }
  StoredTensors authors = replaced(timm.tensors, pairs);
  authors["head.weight"] = head;
  CHECK(authors.contains("block2.0.mlp.dwconv.dwconv.weight"));

  StoredTensors split_apart;
  for (const auto& [name, tensor] : timm.tensors) {
    const size_t at = name.find(".kv."), half = tensor.bytes.size() / 2;
    if (at == std::string::npos) split_apart[name] = tensor;
    for (size_t part = 0; part < 2 && at != std::string::npos; ++part) {
      split_apart[std::string(name).replace(at + 1, 2, part == 0 ? "key" : "value")] = {
          "F32", tensor.shape.with(0, 16), tensor.bytes.substr(part * half, half)};
    }
  }
  StoredTensors transformers = replaced(split_apart, {{"patch_embed.", "stages.0.downsample."},
                                                      {"stages", "pvt_v2.encoder.layers"},
                                                      {"downsample", "patch_embedding"},
                                                      {".norm.", ".layer_norm."},
                                                      {".norm1", ".layer_norm_1"},
                                                      {".norm2", ".layer_norm_2"},
                                                      {".attn.", ".attention."},
                                                      {".q.", ".query."},
                                                      {".sr.", ".spatial_reduction."},
                                                      {".fc", ".dense"},
                                                      {".dwconv.", ".dwconv.dwconv."}});
  transformers["classifier.bias"] = head;
  CHECK(transformers.contains("pvt_v2.encoder.layers.3.blocks.1.attention.value.bias"));

  for (const StoredTensors& naming : {replaced(timm.tensors, {{"", "module._orig_mod."}}), authors, transformers}) {
    const PvtV2 backbone(ModulePath(2), kTinyPvt, 0);
    backbone.load({naming, {}, "w"});
    for (const auto& named : saved(backbone).tensors) CHECK((named.second.bytes == timm.tensors.at(named.first).bytes));
  }
  transformers.erase("pvt_v2.encoder.layers.3.blocks.1.attention.value.bias");
  CHECK_THROWS_WITH(PvtV2(ModulePath(), kTinyPvt, 0).load({transformers, {}, "w"}),
                    Contains("1 missing:\n    stages.3.blocks.1.attn.kv.bias"));
}

TEST_CASE("DINOv2's weights load under transformers' names, and its neck is trained when it is frozen") {
  const ModulePath root(1);
  DinoV2 source(root / "backbone", 64);
  const Safetensors timm = saved(source);
  StoredTensors split_apart = {{"embeddings.mask_token", timm.tensors.at("cls_token")}};
  for (const auto& [name, tensor] : timm.tensors) {
    const size_t at = name.find(".attn.qkv."), third = tensor.bytes.size() / 3;
    if (at == std::string::npos) split_apart[name] = tensor;
    for (size_t part = 0; part < 3 && at != std::string::npos; ++part) {
      const std::string own = std::array{"query", "key", "value"}[part];
      split_apart[std::string(name).replace(at + 1, 8, "attention.attention." + own)] = {
          "F32", tensor.shape.with(0, 64), tensor.bytes.substr(part * third, third)};
    }
  }
  const StoredTensors transformers =
      replaced(split_apart, {{"cls_token", "embeddings.cls_token"},
                             {"pos_embed", "embeddings.position_embeddings"},
                             {"patch_embed.proj", "embeddings.patch_embeddings.projection"},
                             {"blocks", "encoder.layer"},
                             {"attn.proj", "attention.output.dense"},
                             {".ls", ".layer_scale"},
                             {"gamma", "lambda1"},
                             {"norm.", "layernorm."}});
  CHECK(transformers.contains("encoder.layer.11.attention.attention.value.bias"));
  const DinoV2 target(ModulePath(2) / "backbone", 64);
  target.load({transformers, {}, "w"});
  for (const auto& named : saved(target).tensors) CHECK((named.second.bytes == timm.tensors.at(named.first).bytes));

  source.freeze();
  const NamedTensors trained = Module(root).named_parameters();
  CHECK(trained.size() == 18);
  for (const NamedTensor& named : trained) CHECK(named.name.starts_with("neck."));
}

TEST_CASE("a whole network loads from a wrapped PyTorch file, and not from another's") {
  ModelConfig config = {.backbone = "pvt_v2_b0", .asfm = false, .srm = false};
  const auto source = make_network(config, 1), target = make_network(config, 2);
  Safetensors file = saved(*source);
  file.tensors["backbone.head.bias"] = file.tensors.at("heads.0.bias");
  file.tensors = replaced(file.tensors, {{"", "module."}});
  target->load(file);
  CHECK(target->state()[0].tensor.to_vector() == source->state()[0].tensor.to_vector());
  config.dlrb = false;
  CHECK_THROWS_WITH(make_network(config)->load(file), Contains("missing:\n    decoder.0.conv.weight"));
}

}  // namespace
}  // namespace fovea::testing
