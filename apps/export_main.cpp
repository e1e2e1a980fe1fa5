#include "fovea/apps/command.h"
#include "fovea/apps/mains.h"
#include "fovea/base/file.h"
#include "fovea/base/text.h"
#include "fovea/inference/compact_model.h"
#include "fovea/inference/scoring.h"
#include "fovea/models/export.h"

namespace fovea {

// An ONNX file starts with two bytes of version, and then its producer's name as field 2.
static bool is_own_onnx(const std::filesystem::path& path) {
  const MappedFile file(path);
  return file.bytes().empty() || file.bytes().substr(0, 9).ends_with("\x12\5fovea");
}

int export_main(int argc, char** argv) {
  std::filesystem::path weights = kReadyModel, out;
  bool logits = false;
  LoadFlags load;
  const Settings files = {{"weights", &weights, "FILE", "A model.safetensors, a run's folder, or default"},
                          {"out", &out, "FILE", "The .onnx or .safetensors file to write"},
                          {"logits", &logits, "", "Give the ONNX model a second output: the map before the sigmoid"}};
  const Command command{
      "fovea-export",
      "Writes a model as ONNX, from `image`, normalised float32 [N, 3, S, S], to `saliency`, [N, 1, S, S] in 0..1.\n"
      "With an --out that ends in .safetensors, it writes a compact file, which names its frozen backbone in place of "
      "holding it.\nThe model flags are needed only for weights that were saved from PyTorch.",
      R"(  fovea-export --out fovea.onnx
  fovea-export --weights runs/pasnet --size 352 --out pasnet-352.onnx
  fovea-export --weights runs/paanet --out paanet-compact.safetensors)",
      files + load.settings(),
      {"out"}};
  return run_command(argc, argv, command, [&](Assignments flags) {
    consume_assignments(files, flags);
    const bool compact = out.extension() == ".safetensors";
    if (!compact && out.extension() != ".onnx") {
      fail<UsageError>("--out must end in .onnx or .safetensors, so that it never replaces other work");
    }
    if (compact && logits) fail<UsageError>("--logits is for an .onnx file");
    // An earlier ONNX export can be made again from its weights. A weights file may be the only copy.
    if (std::filesystem::exists(out) && (compact || !is_own_onnx(out))) {
      fail("{} holds {}, so it is not replaced: delete it, or give another --out", out.string(),
           compact ? "weights" : "a model that Fovea did not export");
    }
    // A whole model needs no backbone to load. There the flag says which backbone the compact file is to name.
    apply_assignments(load.settings(), flags);
    if (compact && !is_compact(read_model_file(weights))) flags.erase("backbone-weights");
    const Model model = load_model(weights, Device::cpu(), flags, command_console());
    if (Predictor predictor(model.network, model.spec.size); !can_predict(predictor)) {
      fail("{} is not exported: the network's output is not finite. Its weights are damaged, or its training diverged",
           weights.string());
    }
    if (compact) {
      save_compact_model(out, model, load.backbone_weights, command_console());
    } else {
      export_network(out, *model.network, model.spec.size, model_metadata(model.spec), logits);
    }
    print_result(fmt::format("Wrote {0}, for images of {1} x {1}\n", printable(out.string()), model.spec.size));
    return 0;
  });
}

}  // namespace fovea
