#include "fovea/training/recorder.h"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <fstream>
#include <utility>

#include "fovea/base/file.h"
#include "fovea/base/text.h"
#include "fovea/training/identity.h"

namespace fovea {
namespace {

constexpr int64_t kMaxSkippedStreak = 10;
constexpr size_t kMaxUnreadLosses = 64;
constexpr double kCollectSeconds = 0.25, kReportSeconds = 10, kSampleSeconds = 60;
constexpr int64_t kShownLossSteps = 50;

// Rethrows what the task threw.
bool is_idle(std::future<void>& task) {
  if (task.valid() && task.wait_for(std::chrono::seconds(0)) == std::future_status::ready) task.get();
  return !task.valid();
}

void await(std::future<void>& task) {
  if (task.valid()) task.get();
}

double mean_loss(const History& history, int64_t last_steps) {
  return finite_mean(std::span(history.losses).last(std::min(last_steps, history.steps())));
}

bool holds_finite_values(const Tensor& tensor) {
  const std::vector<float> values = tensor.to_vector();
  return std::all_of(values.begin(), values.end(), [](float value) { return std::isfinite(value); });
}

bool has_finite_weights(const Run& run) {
  const Tensors weights = tensors_of(run.network->state());
  return std::all_of(weights.begin(), weights.end(), holds_finite_values);
}

bool gives_finite_logits(const Run& run) {
  Predictor predictor(run.network, run.options.model.size, run.compute.dtype);
  const TensorSpec spec = predictor.input_spec(1);
  const std::vector<uint8_t> grey(spec.bytes(), 128);
  return holds_finite_values(predictor.program().run({Tensor::from_bytes(grey.data(), spec)})[0]);
}

}  // namespace

Recorder::Recorder(const Run& run, const RunFolder& folder, Judge& judge, Metadata identity, History history)
    : run_(run),
      folder_(folder),
      judge_(judge),
      identity_(std::move(identity)),
      history_(std::move(history)),
      first_step_(history_.steps()),
      config_(config_text(run.options)) {
  folder_.write_config(config_);
  write_file(folder_.path() / "log.csv", log_text(history_, run_.steps_per_epoch), Durable::no);
  if (first_step_ == run_.total_steps) return;
  if (first_step_ > 0) score_or_warn();
  report("Starting.", true).write(folder_.path());
  bar_.emplace(run_.console, run_.total_steps * run_.pairs_per_step);
}

void Recorder::add_step(const Tensor& loss, double rate) {
  unread_losses_.push_back(loss);
  history_.rates.push_back(static_cast<float>(rate));
  const auto step = static_cast<int64_t>(history_.rates.size());
  const bool epoch_ends = step % run_.steps_per_epoch == 0 || step == run_.total_steps;
  save_due_ |= epoch_ends || since_saved_.seconds() >= 60 * run_.options.checkpoint_minutes;
  const bool saves = save_due_ && !unproven_ && is_idle(saving_) && step < run_.total_steps;
  if (!epoch_ends && !saves && !unproven_ && !run_.compute.device.is_cpu() &&
      unread_losses_.size() < kMaxUnreadLosses && since_collected_.seconds() < kCollectSeconds) {
    return;
  }

  collect_losses();
  if (history_.skipped_streak() >= kMaxSkippedStreak) fail_diverged();
  if (history_.skipped_streak() > 0) {
    if (epoch_ends) end_epoch();
    return;
  }
  if (std::exchange(unproven_, false)) saving_ = std::async(std::launch::async, [this] { save_snapshot(); });
  if (epoch_ends) end_epoch();
  if (saves) take_snapshot();
  if (since_reported_.seconds() >= kReportSeconds && is_idle(reporting_)) {
    const std::string status =
        fmt::format("Training: step {} of {}, in epoch {}.", step, run_.total_steps, run_.epoch_of(step));
    reporting_ = std::async(std::launch::async, [this, page = report(status, true)] { page.write(folder_.path()); });
    since_reported_.restart();
  }
}

void Recorder::collect_losses() {
  if (unread_losses_.empty()) return;
  const int64_t first = history_.steps();
  for (const Tensor& loss : unread_losses_) {
    history_.losses.push_back(static_cast<float>(loss.item()));
    if (std::isfinite(history_.losses.back())) continue;
    run_.console.note(fmt::format("Step {} skipped a batch whose loss or gradients are not finite", history_.steps()));
  }
  unread_losses_.clear();
  since_collected_.restart();
  changed_ = true;

  const std::filesystem::path path = folder_.path() / "log.csv";
  std::ofstream log(path, std::ios::app);
  log << log_rows(history_, first, run_.steps_per_epoch) << std::flush;
  if (!log) fail("cannot write {}: {}", path.string(), std::strerror(errno));
  bar_->update(history_.steps() * run_.pairs_per_step,
               fmt::format("epoch {}/{}, loss {:.4f}", run_.epoch_of(history_.steps()), run_.epoch_of(run_.total_steps),
                           mean_loss(history_, kShownLossSteps)));
}

void Recorder::end_epoch() {
  const int64_t step = history_.steps();
  run_.console.note(fmt::format(
      "Epoch {}/{}, step {}: loss {:.4f}, after {}", run_.epoch_of(step), run_.epoch_of(run_.total_steps), step,
      mean_loss(history_, (step - 1) % run_.steps_per_epoch + 1), duration_text(since_start_.seconds())));
  if (step == run_.total_steps) return;
  score_or_warn();
  if (since_start_.seconds() >= kReportSeconds && (samples_.empty() || since_sampled_.seconds() >= kSampleSeconds)) {
    samples_ = judge_.samples();
    since_sampled_.restart();
  }
}

// A test file that went missing should not cost the training.
void Recorder::score_or_warn() try { judge_.score_due(history_); } catch (const Error& error) {
  run_.console.note(fmt::format("This epoch has no scores: {}", error.what()));
}

TrainResult Recorder::finish() {
  collect_losses();
  bar_.reset();
  // One skipped step may be a bad batch or the first of a divergence, and no later step will tell which.
  const int64_t streak = history_.skipped_streak();
  if (streak > 1 || streak == history_.steps() || (streak == 1 && !gives_finite_logits(run_))) fail_diverged();
  if (changed_ && !has_finite_weights(run_)) fail_diverged();
  const auto count_scores = [&] {
    size_t count = 0;
    for (const auto& set : history_.scores) count += set.second.size();
    return count;
  };
  const size_t scores_before = count_scores();
  bool complete = false;
  std::exception_ptr scoring_error;
  try {
    complete = history_.steps() == run_.total_steps && judge_.score_due(history_);
  } catch (const Error&) {
    scoring_error = std::current_exception();
  }

  await(saving_);
  if (changed_ || count_scores() != scores_before) {
    take_snapshot();
    save_snapshot();
  } else {
    folder_.publish_models(model_metadata(run_.options.model));
  }
  await(reporting_);
  std::string status = fmt::format("Finished after {}.", counted(history_.steps(), "step"));
  if (const auto best = history_.best_step()) {
    status += fmt::format(" best.safetensors is from epoch {}.", run_.epoch_of(*best));
  }
  if (complete) {
    samples_ = judge_.samples();
  } else {
    status = fmt::format("Stopped and saved at step {} of {}; --resume continues.", history_.steps(), run_.total_steps);
  }
  report(status, false).write(folder_.path());
  run_.console.note(fmt::format("{} Took {}. Report: {}", status, duration_text(since_start_.seconds()),
                                (folder_.path() / "report.html").string()));
  if (scoring_error) std::rethrow_exception(scoring_error);
  return complete ? judge_.result(history_) : TrainResult{.steps = history_.steps(), .interrupted = true};
}

void Recorder::fail_diverged() {
  await(saving_);
  await(reporting_);
  const std::optional<Checkpoint> kept = folder_.read_checkpoint();
  const int64_t streak = history_.skipped_streak();
  const std::string reason = fmt::format(
      "training stopped: {} step {}. {}. Try a lower --lr, --clip or --precision fp32",
      streak > 0 ? "the loss or its gradients have not been finite since" : "the weights are not finite after",
      history_.steps() - std::max<int64_t>(streak - 1, 0),
      kept ? fmt::format("The checkpoint of step {} is kept", kept->history.steps()) : "Nothing was saved");
  report(reason, false).write(folder_.path());
  throw Error(reason);
}

void Recorder::take_snapshot() {
  NamedTensors all = run_.step->state();
  for (const NamedTensors& more : {judge_.state(), history_.tensors()}) all.insert(all.end(), more.begin(), more.end());
  snapshot_.retake(all);
  identity_["kernel_choices"] = backend_for(run_.compute.device).kernel_choices();
  save_due_ = false;
  unproven_ = true;
  since_saved_.restart();
}

void Recorder::save_snapshot() const try {
  folder_.write_checkpoint(snapshot_, identity_);
  folder_.publish_models(model_metadata(run_.options.model));
} catch (const Error& error) {
  fail("{}. Any earlier checkpoint is whole, and --resume continues from it", error.what());
}

RunReport Recorder::report(const std::string& status, bool running) const {
  return {status, running, config_, history_, run_.steps_per_epoch, judge_.sample_source(), samples_};
}

}  // namespace fovea
