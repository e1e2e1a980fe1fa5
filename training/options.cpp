#include "fovea/training/options.h"

#include "fovea/models/losses.h"
#include "fovea/training/run_folder.h"

namespace fovea {

static Assignments model_flags_of_init(const TrainOptions& asked) {
  if (asked.init.empty()) return {};
  // A run that resumes has no need of the file that it began from.
  if (asked.resume && !std::filesystem::exists(asked.init) && RunFolder::holds_run(asked.out)) {
    ModelSpec defaults;
    return stored_assignments(defaults.settings(), RunFolder::read_metadata(asked.out));
  }
  return saved_model_flags(read_model_file(asked.init));
}

Settings Recipe::settings() {
  return {
      {"batch", &batch, "N", "Pairs in a batch, over all ranks; 8 for PAANet", 1, 1 << 20},
      {"optimizer", &optimizer, "adam|adamw|sgd", "The update rule"},
      {"loss", &loss, "own|" + losses().names("|"), "What is minimised on each map; own is the network's paper's", 0, 0,
       "own"},
      {"lr", &lr, "X", "The learning rate"},
      {"lr-step", &lr_step, "EPOCHS", "Divide the rate by ten this often, or with 0 never; 7 for PAANet"},
      {"weight-decay", &weight_decay, "X", "L2 weight decay; adamw decouples it"},
      {"momentum", &momentum, "X", "SGD's momentum, or Adam's beta 1", 0, 0.9999},
      {"augment", &augment, "", "random flips, turns, brightness, saturation and contrast"},
      {"seed", &seed, "N", "Decides the initial weights, the order of the data and every random draw"},
      {"validation", &validation, "SHARE|DIR",
       "Hold out this share of the pairs, or take this set, and keep the epoch that is best on it", 0, 0.9},
      {"warmup", &warmup, "STEPS", "Raise the rate linearly over the first steps"},
      {"cosine", &cosine, "", "Lower the rate along half a cosine, in place of --lr-step"},
      {"backbone-lr-scale", &backbone_lr_scale, "X", "Multiplies the backbone's rate"},
      {"clip", &clip, "NORM", "Clip the gradients to this norm; 0 for no clipping"},
      {"accumulate", &accumulate, "N", "Average the gradients of N batches in each step", 1, 1 << 10},
      {"ema", &ema, "DECAY", "Score and save a moving average of the weights, such as 0.999; 0 for none", 0, 0.999999},
  };
}

TrainOptions TrainOptions::paper(const std::string& model) {
  TrainOptions options;
  options.model.config.model = model;
  for (const auto& [flag, value] : networks().at(model).defaults)
    apply_assignments(options.settings(), {{flag, {value}}});
  return options;
}

TrainOptions TrainOptions::from(const Assignments& assignments) {
  TrainOptions asked;
  apply_assignments(asked.settings(), assignments);
  const Assignments all = overlay(model_flags_of_init(asked), assignments);
  apply_assignments(asked.settings(), all);

  TrainOptions options = paper(asked.model.config.model);
  if (asked.steps > 0) options.epochs = 0;  // The paper's count of epochs must not cut a count of steps short.
  apply_assignments(options.settings(), all);
  return options;
}

Settings TrainOptions::settings() {
  const Settings files = {
      {"data", &data, "DIR", "The training sets: DUTS's folders, or images/ and masks/"},
      {"out", &out, "RUN", "The folder for the model, the checkpoint, the log and the report"},
      {"test", &test, "DIR", "Sets to score; they never pick a checkpoint"},
  };
  const Settings start_and_end = {
      {"backbone-weights", &backbone_weights, "FILE|HUB_ID|none",
       "By default, ImageNet weights from the Hugging Face hub"},
      {"init", &init, "FILE|default", "Start from these weights for the whole network; default comes with Fovea"},
      {"epochs", &epochs, "N", "End after this many epochs; 10 for PAANet"},
      {"steps", &steps, "N", "End after this many steps in all", 0, 1e12},
  };
  const Settings conduct = {
      {"resume", &resume, "", "Continue the run in --out, or start it if nothing was saved yet"},
      {"test-every", &test_every, "EPOCHS", "Score the test sets this often; 0 for only at the end"},
      {"checkpoint-minutes", &checkpoint_minutes, "X", "Save this often, as well as after every epoch"},
      {"cache-gib", &cache_gib, "X", "Memory for decoded pairs; a larger set is streamed from its files", 0, 1 << 20},
      {"quiet", &quiet, "", "Print no progress and no notes"},
  };
  return files + layout.settings() + model.settings() + start_and_end + recipe.settings() + compute.settings() +
         conduct;
}

}  // namespace fovea
