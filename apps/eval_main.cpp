#include "fovea/apps/command.h"
#include "fovea/apps/evaluate.h"
#include "fovea/apps/mains.h"
#include "fovea/inference/model_file.h"
#include "fovea/metrics/results.h"

namespace fovea {

int eval_main(int argc, char** argv) {
  EvalOptions options;
  LoadFlags model;
  const Command command{
      "fovea-eval",
      "Scores checkpoints on data sets, or methods' saliency maps against masks.\nThe model flags are "
      "needed only for weights that were saved from PyTorch.",
      R"(  fovea-eval --weights runs/pasnet/model.safetensors --data DUTS-TE ECSSD --out results
  fovea-eval --maps maps/DSS maps/BASNet --masks SOD/masks --json scores.json
  fovea-eval --weights runs/pasnet runs/paanet --maps maps/DSS --data SOD --out results)",
      options.settings() + model.settings()};
  return run_command(argc, argv, command, [&](Assignments flags) {
    apply_assignments(options.settings(), take_assignments(options.settings(), flags));
    print_result(to_text(results_table(evaluate_methods(options, flags))));
    return 0;
  });
}

}  // namespace fovea
