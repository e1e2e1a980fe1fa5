#include "fovea/apps/command.h"
#include "fovea/apps/mains.h"
#include "fovea/apps/predict_files.h"
#include "fovea/apps/prediction_files.h"
#include "fovea/base/text.h"

namespace fovea {

int predict_main(int argc, char** argv) {
  PredictOptions options;
  LoadFlags model;
  const Command command{"fovea-predict",
                        "Writes the saliency map, or the cut-out, of each photo.\nThe model flags are needed only for "
                        "weights that were saved from PyTorch.",
                        R"(  fovea-predict cat.heic --cutout --out cat.png
  fovea-predict photos/ --crop --background white --format jpg --out shop
  fovea-predict - --cutout --out - < cat.jpg > cat.png
  fovea-predict --weights runs/pasnet photos/ --out maps
  fovea-predict --weights runs/pasnet cat.jpg --features backbone.stages.1 --out maps)",
                        options.settings() + model.settings(),
                        {"inputs", "out"},
                        "inputs"};
  return run_command(argc, argv, command, [&](Assignments flags) {
    apply_assignments(options.settings(), take_assignments(options.settings(), flags));
    const PredictResult result = predict_files(options, flags);
    if (options.out != kStandardStream) {
      const std::string kept = result.up_to_date > 0 ? fmt::format(" ({} up to date)", result.up_to_date) : "";
      const size_t photos = result.written + result.up_to_date + result.failed;
      print_result(
          fmt::format("Wrote {} of {} to {}{}\n", result.written, photos, printable(options.out.string()), kept));
    }
    return result.failed > 0 ? 1 : 0;
  });
}

}  // namespace fovea
