#pragma once

#include "fovea/base/text.h"
#include "fovea/training/identity.h"
#include "fovea/training/run_folder.h"
#include "fovea/training/run_report.h"
#include "fovea/training/run_scorer.h"

namespace fovea {

// Does all that follows a training step: it logs the loss, stops a run that has diverged, and has scores, checkpoints
// and the report made when they are due. Files are written on other threads, and losses are read in bunches, so the
// device is seldom kept waiting. Under mpirun only rank 0 has one.
class RunMonitor {
 public:
  // `identity` is the checkpoints' metadata, and `history` what the run did before.
  RunMonitor(const Run& run, const RunFolder& folder, RunScorer& scorer, Metadata identity, History history)
      : run_(run),
        folder_(folder),
        scorer_(scorer),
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

  // Takes a step that may still be under way. Fails if the losses stay non-finite, or if a file could not be written.
  void add_step(const Tensor& loss, double rate) {
    unread_losses_.push_back(loss);
    history_.rates.push_back(static_cast<float>(rate));
    const auto step = static_cast<int64_t>(history_.rates.size());
    const bool epoch_ends = step % run_.steps_per_epoch == 0 || step == run_.total_steps;
    save_due_ |= epoch_ends || since_saved_.seconds() >= 60 * run_.options.checkpoint_minutes;
    const bool saves = save_due_ && is_idle(saving_) && step < run_.total_steps;
    if (!epoch_ends && !saves && !run_.compute.device.is_cpu() && unread_losses_.size() < kMaxUnreadLosses &&
        since_collected_.seconds() < kCollectSeconds) {
      return;
    }

    collect_losses();
    if (history_.skipped_streak() >= kMaxSkippedStreak) fail_diverged(skipped_text());
    if (epoch_ends) end_epoch();
    if (saves && history_.skipped_streak() == 0) save_if_fit();
    if (since_reported_.seconds() >= kReportSeconds && is_idle(reporting_)) {
      const std::string status =
          fmt::format("Training: step {} of {}, in epoch {}.", step, run_.total_steps, run_.epoch_of(step));
      reporting_ = std::async(std::launch::async, [this, page = report(status, true)] { page.write(folder_.path()); });
      since_reported_.restart();
    }
  }

  // Saves, whether or not the run has reached its end, and waits for every file.
  TrainResult finish() {
    collect_losses();
    bar_.reset();
    // One skipped step may be a bad batch. Two, with no later step to clear them, count as a divergence.
    if (history_.skipped_streak() >= std::min<int64_t>(2, history_.steps())) fail_diverged(skipped_text());
    if (!scorer_.weights_can_predict()) {
      const std::string sign = fmt::format("the network's output is not finite after step {}", history_.steps());
      if (!only_reveals_gradients(run_)) fail_diverged(sign);
      run_.console.note("This model cannot predict: " + sign);
    }
    bool complete = false;
    std::exception_ptr scoring_error;
    try {
      complete = history_.steps() == run_.total_steps && scorer_.score_due(history_);
    } catch (const Error&) {
      scoring_error = std::current_exception();
    }

    await(saving_);
    if (history_.steps() > first_step_ || scorer_.has_scored()) {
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
      samples_ = scorer_.samples();
    } else {
      status =
          fmt::format("Stopped and saved at step {} of {}; --resume continues.", history_.steps(), run_.total_steps);
    }
    report(status, false).write(folder_.path());
    run_.console.note("{} Took {}. Report: {}", status, duration_text(since_start_.seconds()),
                      (folder_.path() / "report.html").string());
    if (scoring_error) std::rethrow_exception(scoring_error);
    return complete ? scorer_.result(history_) : TrainResult{.steps = history_.steps(), .interrupted = true};
  }

 private:
  static constexpr int64_t kMaxSkippedStreak = 10;
  static constexpr size_t kMaxUnreadLosses = 64;
  static constexpr double kCollectSeconds = 0.25, kReportSeconds = 10, kSampleSeconds = 60;
  static constexpr int64_t kShownLossSteps = 50;

  // Rethrows what the task threw.
  static bool is_idle(std::future<void>& task) {
    if (task.valid() && task.wait_for(std::chrono::seconds(0)) == std::future_status::ready) task.get();
    return !task.valid();
  }

  static void await(std::future<void>& task) {
    if (task.valid()) task.get();
  }

  double mean_loss(int64_t last_steps) const {
    return finite_mean(std::span(history_.losses).last(std::min(last_steps, history_.steps())));
  }

  std::string skipped_text() const {
    return fmt::format("the loss or its gradients have not been finite since step {}",
                       history_.steps() - history_.skipped_streak() + 1);
  }

  // Other programs, such as bench/twin/compare.py, read Fovea's gradients from a single step of plain SGD at a huge
  // rate. Such weights overflow in inference just as diverged ones do, but there is no earlier checkpoint for them to
  // replace.
  static bool only_reveals_gradients(const Run& run) {
    const Recipe& recipe = run.options.recipe;
    if (run.options.steps != 1 || recipe.optimizer != "sgd" || recipe.momentum != 0) return false;
    return std::ranges::all_of(run.network->state(), [](const NamedTensor& named) {
      return std::ranges::all_of(named.tensor.to_vector(), [](float value) { return std::isfinite(value); });
    });
  }

  void collect_losses() {
    if (unread_losses_.empty()) return;
    const int64_t first = history_.steps();
    for (const Tensor& loss : unread_losses_) {
      history_.losses.push_back(static_cast<float>(loss.item()));
      if (std::isfinite(history_.losses.back())) continue;
      run_.console.note("Step {} skipped a batch whose loss or gradients are not finite", history_.steps());
    }
    unread_losses_.clear();
    since_collected_.restart();

    append_file(folder_.path() / "log.csv", log_rows(history_, first, run_.steps_per_epoch));
    bar_->update(history_.steps() * run_.pairs_per_step,
                 fmt::format("epoch {}/{}, loss {:.4f}", run_.epoch_of(history_.steps()),
                             run_.epoch_of(run_.total_steps), mean_loss(kShownLossSteps)));
  }

  void end_epoch() {
    const int64_t step = history_.steps();
    run_.console.note("Epoch {}/{}, step {}: loss {:.4f}, after {}", run_.epoch_of(step),
                      run_.epoch_of(run_.total_steps), step, mean_loss((step - 1) % run_.steps_per_epoch + 1),
                      duration_text(since_start_.seconds()));
    if (step == run_.total_steps) return;
    score_or_warn();
    if (since_start_.seconds() >= kReportSeconds && (samples_.empty() || since_sampled_.seconds() >= kSampleSeconds)) {
      samples_ = scorer_.samples();
      since_sampled_.restart();
    }
  }

  // A test file that went missing should not cost the training.
  void score_or_warn() try { scorer_.score_due(history_); } catch (const Error& error) {
    run_.console.note("This epoch has no scores: {}", error.what());
  }

  // Training goes on either way: early in a run, batch norm's statistics may only be lagging behind the weights.
  void save_if_fit() {
    if (scorer_.weights_can_predict()) {
      take_snapshot();
      saving_ = std::async(std::launch::async, [this] { save_snapshot(); });
    } else {
      run_.console.note("Step {} is not saved: the network's output is not finite", history_.steps());
    }
    save_due_ = false;
    since_saved_.restart();
  }

  [[noreturn]] void fail_diverged(const std::string& sign) {
    await(saving_);
    await(reporting_);
    const std::optional<Checkpoint> kept = folder_.read_checkpoint();
    const std::string reason = fmt::format(
        "training stopped: {}. {}. Try a lower --lr, --clip or --precision fp32", sign,
        kept ? fmt::format("The checkpoint of step {} is kept", kept->history.steps()) : "Nothing was saved");
    report(reason, false).write(folder_.path());
    throw Error(reason);
  }

  void take_snapshot() {
    snapshot_.retake(chained(scorer_.checkpointed_state(), history_.tensors()));
    identity_["kernel_choices"] = backend_for(run_.compute.device).kernel_choices();
    for (const auto& [key, value] : history_.metadata()) identity_[key] = value;
  }

  void save_snapshot() const try {
    folder_.write_checkpoint(snapshot_, identity_);
    folder_.publish_models(model_metadata(run_.options.model));
  } catch (const Error& error) {
    fail("{}. Any earlier checkpoint is whole, and --resume continues from it", error.what());
  }

  RunReport report(const std::string& status, bool running) const {
    return {status, running, config_, history_, run_.steps_per_epoch, scorer_.sample_source(), samples_};
  }

  const Run& run_;
  const RunFolder& folder_;
  RunScorer& scorer_;
  Metadata identity_;
  History history_;
  int64_t first_step_;
  Tensors unread_losses_;
  std::string config_;
  std::vector<PictureRow> samples_;
  std::optional<ProgressBar> bar_;
  Stopwatch since_start_, since_collected_, since_saved_, since_reported_, since_sampled_;

  bool save_due_ = false;
  Snapshot snapshot_;                     // While `saving_` runs, only it may use this and `identity_`.
  std::future<void> saving_, reporting_;  // Last, so that their threads end first.
};

}  // namespace fovea
