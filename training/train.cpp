#include "fovea/training/train.h"

#include "fovea/base/stop_request.h"
#include "fovea/base/text.h"
#include "fovea/compiler/assign.h"
#include "fovea/io/hub.h"
#include "fovea/metrics/results.h"
#include "fovea/training/identity.h"
#include "fovea/training/run_monitor.h"
#include "fovea/training/sampler.h"

namespace fovea {
namespace {

constexpr int64_t kPrefetchedSteps = 2;

void load_initial_weights(const Run& run) {
  const TrainOptions& options = run.options;
  const bool is_listed = options.model.config.model != kCustomModel;
  if (!options.init.empty()) {
    const Safetensors file = read_weights(options.init, options.backbone_weights, run.console);
    if (is_listed) require_saved_flags(file, options.model, {"size", "drop-path", "freeze"});
    return run.network->load(file);
  }
  const Backbone* backbone = run.network->backbone();
  if (options.backbone_weights == "none") {
    if (backbone && backbone->parameters().empty()) {
      run.console.note("The backbone is frozen at random weights; --no-freeze would train it");
    }
    return;
  }
  const bool has_backbone = backbone || (is_listed && options.model.config.has_backbone());
  if (options.backbone_weights.empty() && !has_backbone) return;
  if (!backbone) fail<UsageError>("this network cannot take backbone weights, since it does not override `backbone()`");
  std::filesystem::path file;
  try {
    if (options.backbone_weights.empty()) fail("no pretrained weights are known for this network's backbone");
    file = locate_weights(options.backbone_weights, HubOptions::from_environment(run.console));
  } catch (const Error& error) {
    fail("{}\n  Give --backbone-weights a safetensors file of pretrained weights, or 'none' to start from random ones",
         error.what());
  }
  backbone->load(read_safetensors(file));
  run.console.note("Backbone weights: " + options.backbone_weights);
}

// All the training sets as one.
DataSet scan_training_sets(const TrainOptions& options) {
  std::set<std::filesystem::path> seen;
  for (const std::filesystem::path& folder : options.data) {
    if (!seen.insert(std::filesystem::weakly_canonical(folder / "")).second)
      fail<UsageError>("--data names {} twice", folder.string());
  }
  const std::filesystem::path& held_out = options.recipe.validation.path;
  if (!held_out.empty() && seen.contains(std::filesystem::weakly_canonical(held_out / ""))) {
    fail<UsageError>("--validation names a training set; give a share such as 0.1 to hold some of its pairs out");
  }
  DataSet all;
  for (const DataSet& set : scan_data_sets(options.data, options.layout)) {
    all.name += (all.name.empty() ? "" : " + ") + set.name;
    append(all.pairs, set.pairs);
    for (const auto lines : {&DataSet::unpaired, &DataSet::problems, &DataSet::doubts, &DataSet::notes})
      append(all.*lines, set.*lines);
  }
  return all;
}

// The validation folder, if there is one, and then the test sets.
std::vector<DataSet> scan_scored_sets(const TrainOptions& options) {
  std::vector<DataSet> sets = scan_test_sets(options.test, options.layout);
  if (const std::filesystem::path& folder = options.recipe.validation.path; !folder.empty()) {
    sets.insert(sets.begin(), scan_test_sets({folder}, options.layout)[0])->name = kHeldOut;
  }
  return sets;
}

// Reads every file of every set, and fails with the problems of all together.
void read_data(Run& run, DataSet training) {
  run.console.note("Reading {} of {}", counted(training.pairs.size(), "pair"), training.name);
  const TrainingDataOptions options{run.options.model.size, static_cast<int64_t>(run.options.cache_gib * (1 << 30))};
  std::string problems;
  try {
    run.data = std::make_unique<TrainingData>(std::move(training), options);
    run.console.notes(run.data->set().notes);
  } catch (const Error& error) {
    problems = error.what();
  }
  for (DataSet& set : run.scored_sets) {
    try {
      check_data_set(set);
      run.console.notes(set.notes);
    } catch (const Error& error) {
      problems += fmt::format("{}{}", problems.empty() ? "" : "\n  Also, ", error.what());
    }
  }
  if (!problems.empty()) throw Error(problems);
}

void plan_steps(Run& run, const Sampler& sampler) {
  const TrainOptions& options = run.options;
  const Recipe& recipe = options.recipe;
  run.steps_per_epoch = sampler.steps_per_epoch();
  run.pairs_per_step = int64_t{sampler.batch()} * sampler.accumulate();
  // `steps` cuts a run short without changing its rates, so that it can be continued later.
  const int64_t length = options.epochs > 0 ? options.epochs * run.steps_per_epoch : options.steps;
  run.total_steps = options.steps > 0 ? std::min(options.steps, length) : length;
  run.schedule = {.rate = recipe.lr,
                  .warmup_steps = recipe.warmup,
                  .decay_every = recipe.cosine ? 0 : recipe.lr_step * run.steps_per_epoch,
                  .cosine_steps = recipe.cosine ? length : 0};
  if (run.pairs_per_step < int64_t{recipe.batch} * recipe.accumulate) {
    run.console.note("The set is small, so a step takes {}", counted(run.pairs_per_step, "pair"));
  }
}

// Gives every rank the state of rank 0, which alone needs to see the run's folder.
int64_t share_start(const Run& run, const Job& job, int64_t steps_done) {
  if (job.size() == 1) return steps_done;
  const std::string fingerprint = run.data->fingerprint();
  if (job.broadcast(fingerprint) != fingerprint) fail("rank {} sees other data than rank 0", job.rank());
  Backend& backend = backend_for(run.compute.device);
  backend.restore_kernel_choices(job.broadcast(backend.kernel_choices()));
  for (const NamedTensor& named : run.step->state()) {
    std::string bytes(job.leads() ? named.tensor.spec().bytes() : 0, 0);
    if (job.leads()) named.tensor.read_bytes(bytes.data());
    assign_bytes(named.tensor, job.broadcast(std::move(bytes)).data());
  }
  return std::stoll(job.broadcast(std::to_string(steps_done)));
}

// This rank's share of batch `part` of a step.
std::vector<int64_t> own_pairs(const Job& job, Sampler& sampler, int64_t step, int part) {
  const std::vector<int64_t> all = sampler.pairs_of(step, part);
  const auto [begin, end] = job.share_of(sampler.batch());
  return {all.begin() + begin, all.begin() + end};
}

// Runs the steps from `first` to the end, or until any rank is asked to stop. Gives the steps done.
int64_t run_steps(const Run& run, const Job& job, Sampler& sampler, int64_t first, std::optional<RunMonitor>& monitor) {
  const uint64_t seed = run.options.recipe.seed;
  std::vector<uint8_t> planes;
  for (int64_t step = first, ahead = first; step < run.total_steps; ++step) {
    for (; ahead <= step + kPrefetchedSteps && ahead < run.total_steps; ++ahead) {
      for (int part = 0; part < sampler.accumulate(); ++part) run.data->prefetch(own_pairs(job, sampler, ahead, part));
    }
    std::vector<Samples> batches;
    for (int part = 0; part < sampler.accumulate(); ++part) {
      const std::vector<int64_t> pairs = own_pairs(job, sampler, step, part);
      planes.resize(pairs.size() * run.data->pair_bytes());
      run.data->read(pairs, planes);
      std::vector<uint64_t> keys(pairs.begin(), pairs.end());
      for (uint64_t& key : keys) key = random_key({seed, static_cast<uint64_t>(step), key});
      const TensorSpec spec = run.step->input_specs(static_cast<int>(pairs.size()), run.options.model.size)[0];
      batches.push_back({Tensor::from_bytes(planes.data(), spec), random_keys(keys)});
    }
    const double rate = run.schedule.rate_at(step);
    const Tensor loss = (*run.step)(batches, rate);
    if (monitor) monitor->add_step(loss, rate);
    if (job.any(StopRequest::made())) return step + 1;
  }
  return run.total_steps;
}

// A run whose checkpoint was deleted cannot go on. If it had reached its end, its model is scored and no file changes.
TrainResult score_finished_run(const Run& run, const Metadata& identity, RunScorer& scorer) {
  Metadata saved = RunFolder::read_metadata(run.options.out);
  check_same_run(run, identity, saved);
  if (saved["step"] != std::to_string(run.total_steps)) {
    fail(
        "{} holds a model of step {}, not {}, and no resume.safetensors to continue from: give another --out, with "
        "--init to start from those weights",
        run.options.out.string(), saved["step"], run.total_steps);
  }
  run.console.note("This run has already reached its end");
  return scorer.result_of(read_weights(run.options.out), run.total_steps);
}

TrainResult train_network(TrainOptions options, const NetworkMaker& make) {
  check_values(options.recipe.settings());
  if (options.data.empty() && !options.layout.images.empty() && !options.layout.masks.empty()) options.data = ".";
  if (options.data.empty() || options.out.empty()) fail<UsageError>("give --data and --out");
  if (options.epochs <= 0 && options.steps <= 0) fail<UsageError>("give --epochs or --steps above 0");
  const Job& job = Job::current();
  Run run{std::move(options)};
  run.console.quiet = run.options.quiet || !job.leads();
  run.compute = choose_compute(run.options.compute, job);
  run.options.compute.precision = run.compute.precision();
  const DeviceScope on(run.compute.device);

  // Whatever can fail quickly comes before the data set is read.
  DataSet training = scan_training_sets(run.options);
  if (job.leads()) run.scored_sets = scan_scored_sets(run.options);
  std::optional<RunFolder> folder;
  std::optional<Checkpoint> checkpoint;
  if (job.leads()) checkpoint = folder.emplace(run.options.out, run.options.resume).read_checkpoint();
  run.make_network = [&] { return make(ModulePath(run.options.recipe.seed)); };
  run.network = run.make_network();
  const bool resumes = job.leads() && RunFolder::holds_run(run.options.out);
  if (job.leads() && !resumes) load_initial_weights(run);

  read_data(run, std::move(training));
  Sampler sampler(run.data->count(), run.options.recipe);
  if (job.size() > sampler.batch()) {
    fail<UsageError>("{} ranks are more than the {} of a batch", job.size(), counted(sampler.batch(), "sample"));
  }
  plan_steps(run, sampler);
  Recipe recipe = run.options.recipe;
  recipe.accumulate = sampler.accumulate();
  const auto [first_sample, end_sample] = job.share_of(sampler.batch());
  const int samples = end_sample - first_sample;
  const Ranks ranks{job.communicator(run.compute.device), static_cast<double>(samples) / sampler.batch()};
  run.step = std::make_unique<TrainingStep>(*run.network, recipe, run.compute, ranks);
  run.console.note("Training {} on {}{}: {}, {} an epoch", run.options.model.config.model, to_string(run.compute),
                   job.size() > 1 ? fmt::format(", {} ranks", job.size()) : "", counted(run.total_steps, "step"),
                   run.steps_per_epoch);

  std::optional<RunScorer> scorer;
  Metadata identity;
  History history;
  std::optional<TrainResult> finished;
  if (job.leads()) {
    if (!sampler.held_out().empty()) {
      DataSet& held_out = *run.scored_sets.insert(run.scored_sets.begin(), {.name = kHeldOut});
      for (const int64_t pair : sampler.held_out()) held_out.pairs.push_back(run.data->set().pairs[pair]);
    }
    identity = run_identity(run, job.size());
    scorer.emplace(run);
    if (checkpoint) {
      check_continues(run, identity, *checkpoint);
      load_state(scorer->checkpointed_state(), checkpoint->file);
      backend_for(run.compute.device).restore_kernel_choices(checkpoint->file.metadata["kernel_choices"]);
      history = std::move(checkpoint->history);
      checkpoint.reset();
    } else if (resumes) {
      finished = score_finished_run(run, identity, *scorer);
    }
  }
  if (job.any(finished.has_value())) return finished.value_or(TrainResult{.steps = run.total_steps});
  const int64_t first = share_start(run, job, history.steps());
  if (first < run.total_steps) {
    require_batch_fits(sampler.batch(), [&](int batch) {
      const int own = batch == sampler.batch() ? samples : ceil_div(batch, job.size());
      run.step->program().reserve(run.step->input_specs(own, run.options.model.size));
    });
  }

  const StopRequest stop_request;
  std::optional<RunMonitor> monitor;
  if (job.leads()) monitor.emplace(run, *folder, *scorer, identity, std::move(history));
  const int64_t steps = run_steps(run, job, sampler, first, monitor);
  TrainResult result = monitor ? monitor->finish() : TrainResult{.steps = steps};
  // No rank may leave, and so end the job, before rank 0 has saved.
  result.interrupted = job.any(result.interrupted);
  return result;
}

}  // namespace

Table TrainResult::table() const {
  Table table{.columns = score_columns({{"dataset"}}), .group_column = 0};
  for (const SetScores& set : scores) table.rows.push_back(score_cells({set.dataset}, set.scores));
  return table;
}

TrainResult train(const TrainOptions& options) {
  TrainOptions settled = options;
  settled.model.validate();
  const ModelConfig config = settled.model.config;
  if (settled.init.empty() && settled.backbone_weights.empty() && config.has_backbone()) {
    settled.backbone_weights = config.backbone_info().hub_id;
  }
  return train_network(settled, [&](const ModulePath& root) { return networks().at(config.model).make(root, config); });
}

TrainResult train(const TrainOptions& options, const NetworkMaker& make) {
  TrainOptions settled = options;
  settled.model = {{.model = kCustomModel}, options.model.size};
  if (settled.model.size < 1) fail<UsageError>("size must be 1 or more");
  return train_network(settled, make);
}

}  // namespace fovea
