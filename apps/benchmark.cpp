#include "fovea/apps/benchmark.h"

#include <algorithm>
#include <numeric>

#include "fovea/apps/command.h"
#include "fovea/apps/mains.h"
#include "fovea/metrics/report/table.h"
#include "fovea/models/counts.h"
#include "fovea/ops/ops.h"
#include "fovea/runtime/runtime.h"
#include "fovea/training/training_step.h"

namespace fovea {
namespace {

constexpr double kMiB = 1 << 20;

struct BenchOptions {
  ModelSpec model;
  std::string job = "infer";
  int batch = 0;
  int repeats = 7;
  ComputeOptions compute;

  bool profile = false;
  bool counts = false;
  std::string dump = "none";
  int depth = 1;
  int rows = 40;
  double peak_gmacs = 0;
  double peak_gbs = 0;

  Settings settings() {
    const Settings own = {
        {"job", &job, "train|infer", "A whole training step, or the network's final map"},
        {"batch", &batch, "N", "0 for the paper's in training, and 1 in inference", 0, 1 << 20},
        {"repeats", &repeats, "N", "Timings to take the median of", 1, 1e6},
        {"profile", &profile, "", "Print the time of each kernel and module, beside its bytes, operations and floor"},
        {"counts", &counts, "", "Print each module's parameters and multiply-adds"},
        {"dump", &dump, "none|text|graphviz", "Print the compiled program, and time nothing"},
        {"depth", &depth, "N", "How many names of a module's path the tables go by", 1, 100},
        {"rows", &rows, "N", "The most rows in a table of the profile", 1},
        {"peak-gmacs", &peak_gmacs, "X", "G multiply-adds a second for the floors; 0 times a large matrix product"},
        {"peak-gbs", &peak_gbs, "X", "GB a second for the floors; 0 times a pass over a large array"},
    };
    return model.settings() + own + compute.settings();
  }
};

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

// The seconds that a call takes, once for each repeat. A GPU's calls are timed ten at a time, as they overlap the host.
std::vector<double> time_calls(Compiled& program, const Tensors& inputs, int repeats) {
  const Device device = inputs[0].device();
  const int calls = device.is_cpu() ? 1 : 10;
  std::vector<double> seconds;
  for (int repeat = -1; repeat < repeats; ++repeat) {
    const Stopwatch watch;
    for (int call = 0; call < calls; ++call) program.run(inputs);
    synchronize(device);
    if (repeat >= 0) seconds.push_back(watch.seconds() / calls);
  }
  return seconds;
}

Tensor noise(const TensorSpec& spec, double high) {
  const DeviceScope on(spec.device);
  return cast(Random(1).uniform(spec.shape, 0, high), spec.dtype).to(spec.device);
}

// What the backend reaches on the work that suits it best.
Limits measure_limits(const BenchOptions& options, const Compute& compute) {
  const auto best_seconds = [&](const Compiled::Function& function, const Tensors& inputs) {
    Compiled program(function);
    const std::vector<Step>& steps = program.program(specs_of(inputs)).steps;
    const auto heaviest = std::max_element(steps.begin(), steps.end(), [](const Step& a, const Step& b) {
      return std::pair(a.multiply_adds(), a.bytes()) < std::pair(b.multiply_adds(), b.bytes());
    });
    double best = program.profile(inputs)[heaviest - steps.begin()];
    for (int i = 0; i < 5; ++i) best = std::min(best, program.profile(inputs)[heaviest - steps.begin()]);
    return best;
  };
  Limits limits{options.peak_gmacs * 1e9, options.peak_gbs * 1e9};
  if (limits.multiply_adds_per_second == 0) {
    const int64_t n = compute.device.is_cpu() ? 1024 : 8192;
    const Tensor matrix = noise({{n, n}, compute.dtype, compute.device}, 1);
    const auto product = [&](const Tensors& in) { return Tensors{matmul(in[0], transpose(matrix))}; };
    limits.multiply_adds_per_second = static_cast<double>(n * n * n) / best_seconds(product, {matrix});
  }
  if (limits.bytes_per_second == 0) {
    const Tensor array = noise({{int64_t{32} << 20}, DType::float32, compute.device}, 1);
    const auto twice = [](const Tensors& in) { return Tensors{in[0] * 2}; };
    limits.bytes_per_second = 2.0 * array.spec().bytes() / best_seconds(twice, {array});
  }
  return limits;
}

std::string profile_text(Compiled& program, const Tensors& inputs, const BenchOptions& options,
                         const Compute& compute) {
  std::vector<std::vector<double>> calls(options.repeats);
  for (std::vector<double>& call : calls) call = program.profile(inputs);
  std::vector<double> seconds;
  for (size_t step = 0; step < calls[0].size(); ++step) {
    seconds.push_back(median(mapped(calls, [&](const auto& call) { return call[step]; })));
  }
  return profile_tables(program.program(specs_of(inputs)), seconds, measure_limits(options, compute), options.depth,
                        options.rows);
}

std::string counts_text(const Network& network, const BenchOptions& options) {
  Table table{
      {{"module"}, {"parameters", {}, 0}, {"trained", {}, 0}, {"M multiply-adds", {}, 1}, {"M in attention", {}, 1}}};
  for (const ModuleCount& count : count_modules(network, options.model.size, options.depth)) {
    table.rows.push_back({count.path.empty() ? "(all)" : count.path, static_cast<double>(count.parameters),
                          static_cast<double>(count.trained_parameters), count.multiply_adds / 1e6,
                          count.attention_multiply_adds / 1e6});
  }
  return to_text(table) + '\n';
}

// The text to print. Its last line is JSON, unless only a dump is asked for.
std::string benchmark(BenchOptions options) {
  const Stopwatch since_start;
  options.model.validate();
  const Compute compute = choose_compute(options.compute);
  command_console().note("Timing on " + to_string(compute));
  const DeviceScope on(compute.device);
  const std::shared_ptr<const Network> network = make_network(options.model.config);
  evaluate(tensors_of(network->state()));

  const bool training = options.job == "train";
  const Recipe recipe = TrainOptions::paper(options.model.config.model).recipe;
  const int batch = options.batch > 0 ? options.batch : (training ? recipe.batch : 1);
  std::optional<TrainingStep> step;
  std::optional<Predictor> predictor;
  Compiled& program = training ? step.emplace(*network, recipe, compute).program()
                               : predictor.emplace(network, options.model.size, compute.dtype).program();
  const auto specs = [&](int samples) {
    return training ? step->input_specs(samples, options.model.size) : Specs{predictor->input_spec(samples)};
  };
  if (options.dump == "text") return to_string(program.program(specs(batch)));
  if (options.dump == "graphviz") return to_graphviz(program.program(specs(batch)));

  require_batch_fits(batch, [&](int trial) { program.reserve(specs(trial)); });
  Tensors inputs{noise(specs(batch)[0], 255)};
  if (training) {
    std::vector<uint64_t> keys(batch);
    std::iota(keys.begin(), keys.end(), 0);
    inputs.push_back(random_keys(keys));
    inputs.push_back(Tensor::from<float>({static_cast<float>(recipe.lr)}, {}));
  }
  program.run(inputs);
  synchronize(compute.device);
  const double startup = since_start.seconds();
  const std::vector<double> seconds = time_calls(program, inputs, options.repeats);

  std::string text = options.counts ? counts_text(*network, options) : "";
  if (options.profile) text += profile_text(program, inputs, options, compute);
  const ModelConfig& config = options.model.config;
  text += fmt::format(R"({{"model": "{}", "backbone": "{}", "job": "{}", "batch": {}, "size": {}, "device": "{}", )",
                      config.model, config.backbone, options.job, batch, options.model.size, compute.device);
  text += fmt::format(R"("precision": "{}", "threads": {}, "kernels": {}, "ms": {:.3f}, "min_ms": {:.3f}, )",
                      compute.precision(), thread_count(), program.program(specs(batch)).steps.size(),
                      median(seconds) * 1e3, *std::min_element(seconds.begin(), seconds.end()) * 1e3);
  return text + fmt::format(R"("images_per_s": {:.1f}, "startup_s": {:.2f}, "peak_mib": {:.0f}}})"
                            "\n",
                            batch / median(seconds), startup, program.memory(specs(batch)).total() / kMiB);
}

}  // namespace

int bench_main(int argc, char** argv) {
  BenchOptions options;
  const Command command{
      "fovea-bench",
      "Times the program that fovea-train or fovea-predict runs, on random weights and data. The last "
      "line is JSON.",
      R"(  fovea-bench --model pasnet --job train --batch 6
  fovea-bench --model paanet --job infer --profile --counts --depth 2
  fovea-bench --model pasnet --job infer --dump graphviz > pasnet.dot)",
      options.settings()};
  return run_command(argc, argv, command, [&](const Assignments& flags) {
    apply_assignments(options.settings(), flags);
    print_result(benchmark(options));
    return 0;
  });
}

double images_per_second(Predictor& predictor) {
  const Tensor photos = noise(predictor.input_spec(predictor.batch()), 255);
  return predictor.batch() / median(time_calls(predictor.program(), {photos}, 3));
}

}  // namespace fovea
