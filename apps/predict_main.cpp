#include "fovea/apps/command.h"
#include "fovea/apps/mains.h"
#include "fovea/apps/predict_files.h"

namespace fovea {

int predict_main(int argc, char** argv) {
  PredictOptions options;
  LoadFlags model;
  const Command command{"fovea-predict",
                        "Writes the saliency map, or the cut-out, of each photo.\nThe model flags are needed only for "
                        "weights that were saved from PyTorch.",
                        R"(  fovea-predict --weights runs/pasnet/model.safetensors photos/ --out maps
  fovea-predict --weights runs/pasnet cat.jpg --cutout --out cutouts
  fovea-predict --weights runs/pasnet cat.jpg --background white --out cutouts
  fovea-predict --weights runs/pasnet cat.jpg --features backbone.stages.1 --out maps)",
                        options.settings() + model.settings(),
                        {"weights", "inputs", "out"},
                        "inputs"};
  return run_command(argc, argv, command, [&](Assignments flags) {
    apply_assignments(options.settings(), take_assignments(options.settings(), flags));
    const PredictResult result = predict_files(options, flags);
    print_result(
        fmt::format("Wrote {} of {} to {}\n", result.written, result.written + result.failed, options.out.string()));
    return result.failed > 0 ? 1 : 0;
  });
}

}  // namespace fovea
