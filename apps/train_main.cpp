#include "fovea/apps/command.h"
#include "fovea/apps/mains.h"
#include "fovea/base/config_file.h"
#include "fovea/inference/compact_model.h"
#include "fovea/training/train.h"

namespace fovea {

static bool is_compact_model(const std::filesystem::path& path) {
  return (path == kReadyModel || std::filesystem::exists(path)) && is_compact(read_model_file(path));
}

int train_main(int argc, char** argv) {
  TrainOptions defaults;
  std::filesystem::path config;
  const Settings own{{"config", &config, "FILE.toml", "Settings named as these flags are; flags override them"}};
  const Command command{"fovea-train", "Trains a saliency network. The defaults are the chosen model's paper recipe.",
                        R"(  fovea-train --model pasnet --data DUTS-TR --test DUTS-TE --out runs/pasnet
  fovea-train --model paanet --backbone resnet18 --data my-photos --validation 0.1 --out runs/mine
  fovea-train --init default --data my-photos more-photos --validation held-out --out runs/tuned
  fovea-train --config runs/mine/config.toml --out runs/mine --resume --epochs 20
  mpirun -n 4 fovea-train --model pasnet --data DUTS-TR --batch 24 --out runs/four)",
                        own + defaults.settings()};
  return run_command(argc, argv, command, [&](Assignments flags) {
    consume_assignments(own, flags);
    if (!config.empty()) {
      Assignments in_file = checked_values(read_config_table(config), defaults.settings(), config);
      // Either flag overrides both of the file's ways to say where the weights start. But for a compact model,
      // --backbone-weights only says where its backbone is.
      if (flags.contains("init")) in_file.erase("backbone-weights");
      if (flags.contains("backbone-weights") && in_file.contains("init") && !is_compact_model(in_file["init"][0])) {
        in_file.erase("init");
      }
      flags = overlay(in_file, flags);
    }
    const TrainResult result = train(TrainOptions::from(flags));
    if (!result.scores.empty()) print_result(to_text(result.table()));
    return result.interrupted ? 1 : 0;
  });
}

}  // namespace fovea
