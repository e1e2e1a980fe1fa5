#include "fovea/apps/command.h"
#include "fovea/apps/mains.h"
#include "fovea/inference/model_file.h"
#include "fovea/models/export.h"

namespace fovea {

int export_main(int argc, char** argv) {
  std::filesystem::path weights, out;
  ModelSpec spec;
  const Settings files = {{"weights", &weights, "FILE", "A model.safetensors, or a run's folder"},
                          {"out", &out, "FILE", "The ONNX file to write"}};
  const Command command{
      "fovea-export",
      "Writes a model as ONNX, from `image`, normalised float32 [N, 3, S, S], to `saliency`, "
      "[N, 1, S, S] in 0..1.\nThe model flags are needed only for weights that were saved from PyTorch.",
      R"(  fovea-export --weights runs/pasnet/model.safetensors --out pasnet.onnx
  fovea-export --weights runs/pasnet --size 352 --out pasnet-352.onnx)",
      files + spec.settings(),
      {"weights", "out"}};
  return run_command(argc, argv, command, [&](Assignments flags) {
    apply_assignments(files, take_assignments(files, flags));
    if (out.extension() != ".onnx") throw UsageError("--out must end in .onnx, so that it never replaces other work");
    const Model model = load_model(weights, Device::cpu(), flags);
    export_network(out, *model.network, model.spec.size, model_metadata(model.spec));
    print_result(fmt::format("Wrote {0}, for images of {1} x {1}\n", out.string(), model.spec.size));
    return 0;
  });
}

}  // namespace fovea
