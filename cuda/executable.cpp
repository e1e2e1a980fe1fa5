// Runs a program's steps on a GPU, directly or as a recorded graph.

#include <numeric>

#include "fovea/cuda/families.h"
#include "fovea/cuda/graph.h"

namespace fovea::cuda {
namespace {

size_t aligned(size_t bytes) { return ceil_div(bytes, Buffer::kAlignment) * Buffer::kAlignment; }

// Runs `action`, and adds the step to the message of an error.
void naming(const Step& step, const auto& action) {
  try {
    action();
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    fail("{}\n  in the step: {}", error.what(), to_string(step));
  }
}

class GpuExecutable final : public Executable {
 public:
  GpuExecutable(Planner& planner, const Program& program) : gpu_(planner.gpu) {
    const std::scoped_lock lock(gpu_.mutex);
    gpu_.driver();  // the libraries work on the calling thread's GPU
    for (const Step& step : program.steps) {
      naming(step, [&] { tasks_.push_back({step, find_plan(*step.primitive, step.input_specs)(planner, step)}); });
    }
    load_kernels(planner.tuner);
    place_scratch();
    upload_tables();
  }

  void run(std::span<void* const> buffers) override {
    const std::scoped_lock lock(gpu_.mutex);
    const auto same = [&](const std::vector<void*>& others) {
      return std::equal(buffers.begin(), buffers.end(), others.begin(), others.end());
    };
    if (launch_graph_ && same(graph_buffers_)) return launch_graph_();

    const bool one_by_one = gpu_.platform.replay == Platform::Replay::steps;
    if (same(last_buffers_) && !one_by_one && !tasks_.empty()) {
      launch_graph_ = record_graph(gpu_, waits_for(buffers), enqueuer(buffers));
      graph_buffers_ = last_buffers_;
      return launch_graph_();
    }
    last_buffers_.assign(buffers.begin(), buffers.end());
    for (const Task& task : tasks_) {
      enqueue(task, buffers, gpu_.stream());
      if (one_by_one) naming(task.step, [&] { gpu_.synchronize(); });
    }
  }

  std::vector<double> time_steps(std::span<void* const> buffers) override {
    const std::scoped_lock lock(gpu_.mutex);
    std::vector<double> seconds = time_pieces(gpu_, tasks_.size(), enqueuer(buffers));
    const double serial = time_pieces(gpu_, 1, [&](size_t /*piece*/, CUstream stream) {
      for (const Task& task : tasks_) enqueue(task, buffers, stream);
    })[0];
    // A timing event takes longer than a small step. The second run had none between its steps, which shows their cost.
    const auto total = [&] { return std::accumulate(seconds.begin(), seconds.end(), 0.0); };
    const double event = (total() - serial) / static_cast<double>(seconds.size());
    for (double& step : seconds) step = std::max(step - event, step / 100);
    const double scale = total() > 0 ? serial / total() : 0;
    for (double& step : seconds) step *= scale;
    return seconds;
  }

  size_t workspace_bytes() const override { return scratch_->bytes() + tables_->bytes(); }

 private:
  struct Task {
    Step step;
    Work work;
    CUfunction function = nullptr;
    size_t scratch_offset = 0, table_offset = 0;
  };

  static void* address(const Buffer& buffer, size_t offset) { return static_cast<char*>(buffer.data()) + offset; }

  void load_kernels(Tuner& tuner) {
    std::set<Kernel> kernels;
    for (Task& task : tasks_) {
      if (gpu_.platform.reference_kernels) task.work.rivals.clear();
      for (const Work& rival : task.work.rivals) kernels.insert(rival.launch->kernel);
      if (task.work.launch) kernels.insert(task.work.launch->kernel);
    }
    gpu_.load(kernels);
    for (Task& task : tasks_) {
      if (!task.work.rivals.empty()) naming(task.step, [&] { task.work = tuner.fastest(task.step, task.work); });
      const std::optional<Launch>& launch = task.work.launch;
      if (launch) naming(task.step, [&] { task.function = gpu_.function(launch->kernel, launch->shared_bytes); });
    }
  }

  // Steps that share scratch memory cannot run side by side, so it is handed out around a ring.
  void place_scratch() {
    size_t largest = 0;
    for (const Task& task : tasks_) largest = std::max(largest, aligned(task.work.scratch_bytes));
    const size_t ring = std::max<size_t>(largest, 64 << 20);
    size_t next = 0, used = 0;
    for (Task& task : tasks_) {
      const size_t bytes = aligned(task.work.scratch_bytes);
      task.scratch_offset = next + bytes <= ring ? next : 0;
      next = task.scratch_offset + bytes;
      used = std::max(used, next);
    }
    scratch_ = gpu_.allocate(used);
  }

  void upload_tables() {
    std::string all;
    for (Task& task : tasks_) {
      task.table_offset = all.size();
      all += task.work.table;
      all.resize(aligned(all.size()));
    }
    tables_ = gpu_.allocate(all.size());
    tables_->write(all.data());
  }

  std::vector<std::vector<int>> waits_for(std::span<void* const> buffers) const {
    if (gpu_.platform.replay == Platform::Replay::chain) return chain(tasks_.size());
    std::vector<Footprint> footprints;
    for (const Task& task : tasks_) {
      footprints.push_back(Footprint::of(task.step, buffers));
      footprints.back().write(address(*scratch_, task.scratch_offset), task.work.scratch_bytes);
    }
    return dependencies(footprints);
  }

  Enqueue enqueuer(std::span<void* const> buffers) const {
    return [this, buffers](size_t index, CUstream stream) { enqueue(tasks_[index], buffers, stream); };
  }

  void enqueue(const Task& task, std::span<void* const> buffers, CUstream stream) const {
    const auto address_of = [&](const Place& place) { return place.address(buffers); };
    std::vector<void*> operands = mapped(chained(task.step.inputs, task.step.outputs), address_of);
    operands.push_back(address(*scratch_, task.scratch_offset));
    operands.push_back(address(*tables_, task.table_offset));

    naming(task.step, [&] {
      gpu_.driver();  // the libraries work on the calling thread's GPU
      if (task.work.call) task.work.call(operands, stream);
      if (task.work.launch) cuda::enqueue(gpu_, *task.work.launch, task.function, operands, stream);
    });
  }

  Gpu& gpu_;
  std::vector<Task> tasks_;
  std::shared_ptr<Buffer> scratch_, tables_;
  std::function<void()> launch_graph_;
  std::vector<void*> last_buffers_, graph_buffers_;
};

}  // namespace

std::unique_ptr<Executable> make_executable(Planner& planner, const Program& program) {
  return std::make_unique<GpuExecutable>(planner, program);
}

}  // namespace fovea::cuda
