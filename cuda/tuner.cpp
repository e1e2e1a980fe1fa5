#include "fovea/cuda/tuner.h"

#include <sstream>

#include "fovea/cuda/graph.h"

namespace fovea::cuda {

constexpr double kNever = std::numeric_limits<double>::infinity();

// A kernel that follows a library call reads and writes the output. Compiling it to time it would gain little.
static double estimated_launch_seconds(const Step& step) { return 2e-6 + 2.0 * step.output_specs[0].bytes() / 2e12; }

std::optional<Work> Tuner::fastest(const std::string& problem, const Step& step,
                                   const std::function<std::vector<Candidate>()>& list) {
  const std::string key = fmt::format("{} ({}), {}", gpu_.hardware().name, gpu_.hardware().multiprocessors, problem);
  if (const auto known = chosen_.find(key); known != chosen_.end()) return known->second;

  const std::vector<Candidate> candidates = list();
  if (const auto cached = gpu_.cache.get(key)) choices_.try_emplace(key, std::stoul(*cached));  // a restored one stays
  if (const auto earlier = choices_.find(key); earlier != choices_.end() && earlier->second < candidates.size()) {
    if (std::optional<Work> work = candidates[earlier->second]()) return chosen_[key] = std::move(work);
  }

  std::vector<std::shared_ptr<Buffer>> buffers;
  std::vector<void*> operands;
  for (const TensorSpec& spec : chained(step.input_specs, step.output_specs)) {
    operands.push_back(buffers.emplace_back(gpu_.allocate(spec.bytes()))->data());
    // Zeros run faster than real data. These bytes read as 0.0115 in both types.
    gpu_.driver().cuMemsetD8Async(device_pointer(operands.back()), 0x3c, spec.bytes(), gpu_.stream());
  }
  std::optional<Work> winner;
  std::exception_ptr refusal;
  double best = kNever;
  for (size_t i = 0; i < candidates.size(); ++i) {
    std::optional<Work> work = candidates[i]();
    if (!work) continue;
    double taken = kNever;
    try {
      taken = seconds(*work, operands, best) + (work->call && work->launch ? estimated_launch_seconds(step) : 0);
    } catch (const Error&) {
      // Libraries offer kernels that they then refuse to launch. A fault on the GPU is no such case, and fails here.
      gpu_.wait();
      refusal = std::current_exception();
    }
    if (taken >= best) continue;
    best = taken;
    winner = std::move(work);
    choices_[key] = i;
  }
  if (!winner && refusal) std::rethrow_exception(refusal);
  if (winner) gpu_.cache.put(key, std::to_string(choices_[key]));
  return chosen_[key] = std::move(winner);
}

Work Tuner::fastest(const Step& step, const Work& usual) {
  std::string problem = "the usual kernel";
  for (const Work& rival : usual.rivals) problem += " or " + rival.launch->kernel.entry;
  const auto as_candidate = [](const Work& work) -> Candidate { return [work] { return work; }; };
  return *fastest(problem, step, [&] { return chained({as_candidate(usual)}, mapped(usual.rivals, as_candidate)); });
}

double Tuner::seconds(const Work& work, std::vector<void*> operands, double best) const {
  auto run_once = work.call;
  if (!run_once) {
    gpu_.load({work.launch->kernel});
    CUfunction function = gpu_.function(work.launch->kernel, work.launch->shared_bytes);
    run_once = [&, function](Operands given, CUstream stream) { enqueue(gpu_, *work.launch, function, given, stream); };
  }
  // Runs of several calls, since the events around a run take as long as a small kernel.
  const auto time_runs = [&](int runs, int calls) {
    const std::vector<double> times = time_pieces(gpu_, runs, [&](size_t /*run*/, CUstream stream) {
      for (int call = 0; call < calls; ++call) run_once(operands, stream);
    });
    return *std::min_element(times.begin(), times.end()) / calls;
  };
  const std::shared_ptr<Buffer> scratch = gpu_.allocate(work.scratch_bytes), table = gpu_.allocate(work.table.size());
  table->write(work.table.data());
  operands.insert(operands.end(), {scratch->data(), table->data()});
  run_once(operands, gpu_.stream());  // loads the library's kernels, outside any capture
  const double rough = time_runs(1, 1);
  return rough > 2 * best + 50e-6 || rough > 5e-3 ? rough : time_runs(3, 4);
}

std::string Tuner::choices() const {
  std::string text;
  for (const auto& [key, choice] : choices_) text += fmt::format("{} {}\n", choice, key);
  return text;
}

void Tuner::restore(const std::string& choices) {
  std::istringstream lines(choices);
  size_t choice = 0;
  for (std::string key; lines >> choice >> std::ws && std::getline(lines, key);) {
    choices_[key] = choice;
    chosen_.erase(key);
  }
}

}  // namespace fovea::cuda
