#pragma once

#include "fovea/autograd/grad.h"
#include "fovea/compiler/assign.h"
#include "fovea/compiler/compile.h"
#include "fovea/data/augment.h"
#include "fovea/models/losses.h"
#include "fovea/ops/ops.h"
#include "fovea/optim/gradients.h"
#include "fovea/optim/moving_average.h"
#include "fovea/optim/optimizer.h"
#include "fovea/training/options.h"

namespace fovea {

// This rank's part of a batch.
struct Samples {
  Tensor planes;  // uint8 [N, S, S, 4]: red, green, blue and mask
  Tensor keys;    // one random key for each sample
};

// Augmentation, forward, loss, backward and the update, as one program. Accumulation splits the update off into a
// second, and a moving average adds a third.
class TrainingStep {
 public:
  TrainingStep(const Network& network, const Recipe& recipe, const Compute& compute, Ranks ranks = {})
      : network_(network),
        recipe_(recipe),
        compute_(compute),
        ranks_(std::move(ranks)),
        optimizer_(make_optimizer(network, recipe)),
        batch_program_([this](const Tensors& in) {
          return Tensors{trace_batch({in[0], in[1]}, in[2])};
        }),
        update_program_([this](const Tensors& in) {
          // From the rate and each batch's loss, to their mean and a number that is finite if the update was made.
          const Tensor losses = stack({in.begin() + 1, in.end()}, 0);
          const Tensor any_finite = amax(is_finite(losses));
          commit_only_if(any_finite);
          trace_update(accumulator_->take(), in[0]);
          return Tensors{mean(losses), where(any_finite, any_finite, kNaN)};
        }),
        average_program_([this](const Tensors& in) {
          commit_only_if(is_finite(in[0]));
          average_->update();
          return Tensors{};
        }) {
    if (recipe.accumulate > 1) accumulator_.emplace(network.named_parameters());
    if (recipe.ema > 0) average_.emplace(network.state(), recipe.ema);
  }

  TrainingStep(TrainingStep&&) = delete;

  // Takes `recipe.accumulate` batches and starts the step, without waiting for the device. The result is the mean
  // loss. A batch whose loss or gradients are not finite changes nothing, and makes the result NaN.
  Tensor operator()(std::span<const Samples> batches, double rate) {
    if (batches.size() != recipe_.accumulate)
      fail("a step takes {} batches, not {}", recipe_.accumulate, batches.size());
    const DeviceScope on(compute_.device);
    Tensors rate_and_losses{Tensor::from<float>({static_cast<float>(rate)}, {})};
    for (const Samples& batch : batches) {
      rate_and_losses.push_back(batch_program_.run({batch.planes, batch.keys, rate_and_losses[0]})[0]);
    }
    const Tensors results = accumulator_ ? update_program_.run(rate_and_losses) : Tensors{rate_and_losses[1]};
    if (average_) average_program_.run({results.back()});
    return results[0];
  }

  // The program that each batch runs, from (planes, keys, rate).
  Compiled& program() { return batch_program_; }

  Specs input_specs(int samples, int size) const {
    return {{{samples, size, size, 4}, DType::uint8, compute_.device},
            {{samples, 2}, DType::int32, compute_.device},
            {{}, DType::float32, compute_.device}};
  }

  // All that a step changes, with the prefixes "network.", "optimizer." and "average.".
  NamedTensors state() const {
    NamedTensors all =
        chained(with_prefix("network.", network_.state()), with_prefix("optimizer.", optimizer_.state()));
    return average_ ? chained(all, with_prefix("average.", average_->state())) : all;
  }

  // Null without a moving average.
  const MovingAverage* average() const { return average_ ? &*average_ : nullptr; }

 private:
  static constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

  static Optimizer make_optimizer(const Network& network, const Recipe& recipe) {
    const OptimizerKind kind = recipe.optimizer == "sgd"     ? OptimizerKind::sgd
                               : recipe.optimizer == "adamw" ? OptimizerKind::adamw
                                                             : OptimizerKind::adam;
    Optimizer optimizer(network.named_parameters(),
                        {.kind = kind, .weight_decay = recipe.weight_decay, .momentum = recipe.momentum});
    if (recipe.backbone_lr_scale != 1) {
      if (!network.backbone() || network.backbone()->parameters().empty()) {
        fail<UsageError>("backbone-lr-scale needs a backbone that is trained, and this network has none");
      }
      optimizer.scale_rate(network.backbone()->path() + ".", recipe.backbone_lr_scale);
    }
    return optimizer;
  }

  Tensor trace_batch(const Samples& samples, const Tensor& rate) {
    const DeviceScope on(compute_.device);
    Random random(samples.keys);
    const Batch batch = [&] {
      const Scope scope("augmentation");
      if (!recipe_.augment) return plain_batch(samples.planes, compute_.dtype);
      return augmented_batch(samples.planes, Augmentation::draw(random, samples.planes.size(0)), compute_.dtype);
    }();
    const ForwardPass pass({.training = true, .random = random, .ranks = ranks_});
    const Tensors logits = network_(batch.image);
    const Tensor own_loss = [&] {
      const Scope scope("loss");
      const Tensor mean_loss =
          recipe_.loss == "own" ? network_.loss(logits, batch.mask) : losses().at(recipe_.loss)(logits, batch.mask);
      return reshape(mean_loss, {}) * ranks_.share;
    }();
    const Tensors own_gradients = grad(own_loss, network_.parameters());

    const Scope scope("optimizer");
    const Tensors gradients = all_reduce_gradients(own_gradients, ranks_);
    const Tensor loss = all_reduce(own_loss, ranks_);
    const Tensor finite = all_finite(loss, gradients);
    commit_only_if(finite);
    accumulator_ ? accumulator_->add(gradients) : trace_update(gradients, rate);
    return where(finite, cast(loss, DType::float32), kNaN);
  }

  void trace_update(const Tensors& gradients, const Tensor& rate) {
    optimizer_.update(recipe_.clip > 0 ? clip_gradients(gradients, recipe_.clip) : gradients, rate);
  }

  const Network& network_;
  Recipe recipe_;
  Compute compute_;
  Ranks ranks_;
  Optimizer optimizer_;
  std::optional<GradientAccumulator> accumulator_;
  std::optional<MovingAverage> average_;
  Compiled batch_program_, update_program_, average_program_;
};

}  // namespace fovea
