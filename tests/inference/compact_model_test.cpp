#include "fovea/inference/compact_model.h"

#include <doctest/doctest.h>

#include <cstdlib>

#include "fovea/base/file.h"
#include "fovea/compiler/assign.h"
#include "fovea/io/hub.h"
#include "fovea/models/blocks.h"
#include "fovea/ops/ops.h"
#include "tests/support/noise.h"
#include "tests/support/scratch_folder.h"

namespace fovea::testing {
namespace {

using doctest::Contains;

class TinyBackbone final : public Backbone {
 public:
  explicit TinyBackbone(const ModulePath& at) : Backbone(at) {
    widths_ = {4, 4, 4, 4, 4};
    for (size_t i = 0; i < 5; ++i) stages_.emplace_back(at / i, i == 0 ? 3 : 4, 4, Conv2dOptions{.stride = 2});
  }

 private:
  Tensors forward(const Tensor& image) const override {
    Tensors maps;
    for (const ConvBnRelu& stage : stages_) maps.push_back(stage(maps.empty() ? image : maps.back()));
    return maps;
  }

  std::vector<ConvBnRelu> stages_;
};

// A PAANet on a registered backbone, that backbone's file, and a hub cache that is empty and offline.
struct Frozen {
  Frozen() {
    if (!backbones().contains("tiny")) {
      backbones().add({"tiny", "tests/tiny", [](const ModulePath& at, const BackboneOptions& /*options*/) {
                         return std::make_shared<TinyBackbone>(at);
                       }});
    }
    model.network = make_network(model.spec.config, 5);
    Snapshot(model.network->backbone()->state()).save(backbone);
    setenv("HF_HUB_CACHE", (folder / "hub").c_str(), 1);
    setenv("HF_HUB_OFFLINE", "1", 1);
  }

  Model load(const std::filesystem::path& backbone_file) const {
    return load_model(compact, Device::cpu(), {{"backbone-weights", {backbone_file}}});
  }

  ScratchFolder folder;
  std::filesystem::path backbone = folder / "backbone.safetensors", compact = folder / "compact.safetensors";
  Model model{.spec = {{.model = "paanet", .backbone = "tiny", .order = 1}, 32}};
};

TEST_CASE_FIXTURE(Frozen, "a compact file gives the model again, with its backbone from a file or the hub's cache") {
  const NamedTensors before = model.network->state();
  const Tensor& beyond_float16 = before.back().tensor.rank() == 4 ? before.back().tensor : before.end()[-2].tensor;
  assign(beyond_float16, beyond_float16 * 1e7);
  save_compact_model(compact, model, backbone);
  const Safetensors file = read_safetensors(compact);
  const std::string checksum = sha256(read_file(backbone));
  CHECK(file.metadata.at("backbone_hub_id") == "tests/tiny");
  CHECK(file.metadata.at("backbone_sha256") == checksum);
  CHECK(file.tensors.at("fa.0.inner.conv.weight").type == "F16");
  CHECK(file.tensors.at("fa.0.inner.bn.running_var").type == "F32");
  for (const auto& named : file.tensors) CHECK_FALSE(named.first.starts_with("backbone."));

  CHECK_THROWS_WITH(load_model(compact), Contains("Give --backbone-weights a copy"));
  write_file(folder / "hub/models--tests--tiny/blobs" / checksum, read_file(backbone));
  for (const Model& loaded : {load(backbone), load_model(compact)}) {
    CHECK(loaded.spec.config == model.spec.config);
    CHECK(loaded.spec.size == 32);
    const NamedTensors after = loaded.network->state();
    REQUIRE(after.size() == before.size());
    for (size_t i = 0; i < after.size(); ++i) {
      const bool exact = after[i].name.starts_with("backbone.") || after[i].tensor.rank() < 2;
      CHECK_MESSAGE(relative_error(after[i].tensor, before[i].tensor) <= (exact ? 0 : 0x1p-11), after[i].name);
    }
  }
}

TEST_CASE_FIXTURE(Frozen, "a compact file is never made with, or joined to, another backbone") {
  const std::filesystem::path other = folder / "other.safetensors";
  Snapshot(TinyBackbone(ModulePath(6)).state()).save(other);
  CHECK_THROWS_WITH(save_compact_model(compact, model, other), Contains("backbone differs"));
  CHECK_FALSE(std::filesystem::exists(compact));
  save_compact_model(compact, model, backbone);
  CHECK_THROWS_WITH(load(other), Contains("is not the backbone"));

  model.spec.config.frozen = false;
  model.network = make_network(model.spec.config, 5);
  CHECK_THROWS_WITH(save_compact_model(compact, model, backbone), Contains("frozen backbone"));
  Snapshot(model.network->state()).save(compact, model_metadata(model.spec));
  CHECK_THROWS_WITH(load(backbone), Contains("holds its own backbone"));
}

TEST_CASE_FIXTURE(Frozen, "the default model holds just what PAANet trains on DINOv2-small, in under 10 MB") {
  Safetensors file = read_model_file(kReadyModel);
  CHECK(file.metadata.at("backbone_hub_id") == "facebook/dinov2-small");
  size_t bytes = 0;
  for (const auto& named : file.tensors) bytes += named.second.bytes.size();
  CHECK(bytes < 9'900'000);

  ModelSpec spec;
  apply_assignments(spec.settings(), saved_model_flags(file));
  CHECK(spec.config == ModelConfig{.model = "paanet", .backbone = "dinov2_small"});
  NamedTensors trained = make_network(spec.config)->state();
  std::erase_if(trained, [](const NamedTensor& named) { return named.name.starts_with("backbone."); });
  CHECK_NOTHROW(load_state(trained, file));
  CHECK_THROWS_WITH(load_model(), Contains("the default model needs its backbone"));
}

TEST_CASE_FIXTURE(Frozen, "a file of a network that this program lacks is not called damaged") {
  for (const char* key : {"model", "backbone"}) {
    Metadata metadata = model_metadata(model.spec);
    metadata[key] = "theirs";
    Snapshot(model.network->state()).save(compact, metadata);
    CHECK_THROWS_WITH(load_model(compact), Contains("\"theirs\", which this program does not have"));
  }
}

TEST_CASE_FIXTURE(Frozen, "a name in a table is never given a second meaning") {
  CHECK_THROWS_WITH(backbones().add({"tiny"}), Contains("already a backbone named"));
  CHECK_THROWS_WITH(networks().add({"my net"}), Contains("lower-case letters"));
}

}  // namespace
}  // namespace fovea::testing
