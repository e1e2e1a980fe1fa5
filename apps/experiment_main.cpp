#include "fovea/apps/command.h"
#include "fovea/apps/experiment.h"
#include "fovea/apps/mains.h"
#include "fovea/training/options.h"

namespace fovea {

int experiment_main(int argc, char** argv) {
  ExperimentOptions options;
  TrainOptions defaults;
  const Command command{
      "fovea-experiment",
      "Trains each variant in a file, and prints their scores beside the published ones. It skips "
      "finished runs.\nThe other flags are fovea-train's, and override the file.",
      R"(  fovea-experiment recipes/pasnet-paper.toml --data DUTS-TR --test DUTS-TE ECSSD --out runs/paper
  fovea-experiment recipes/paanet-ablation.toml --data DUTS-TR --test ECSSD --seeds 3 --out runs/ablation)",
      options.settings() + defaults.settings(),
      {"file"},
      "file"};
  return run_command(argc, argv, command, [&](Assignments flags) {
    apply_assignments(options.settings(), take_assignments(options.settings(), flags));
    const Table table = run_experiment(options, flags);
    if (!table.rows.empty()) print_result(to_text(table));
    return 0;
  });
}

}  // namespace fovea
