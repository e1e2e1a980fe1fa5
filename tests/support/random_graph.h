#pragma once

#include <algorithm>

#include "fovea/autograd/grad.h"
#include "fovea/ops/ops.h"
#include "tests/support/random_tensors.h"

namespace fovea::testing {

// Grows a pool of rank-4 tensors by random ops on its members, so that subexpressions are shared.
class RandomGraph {
 public:
  RandomGraph(unsigned seed, Tensors inputs) : choose_(seed), pool_(std::move(inputs)) {
    for (int count = choose_.between(3, 25); count > 0; --count) pool_.push_back(grow(pick()));
  }

  Tensor pick() { return pool_[std::max(choose_.between(0, pool_.size() - 1), choose_.between(0, pool_.size() - 1))]; }

  // A member made to broadcast to `like`.
  Tensor pick_for(const Tensor& like) {
    Tensor x = pick();
    for (int axis = 0; axis < 4; ++axis) {
      if (x.size(axis) != like.size(axis) && x.size(axis) != 1) x = sum(x, {axis}, KeepAxes::yes) * 0.3;
    }
    return x;
  }

 private:
  Tensor stored(const Shape& shape) {
    const DeviceScope on(pool_[0].device());
    return choose_.tensor(shape, pool_[0].dtype());
  }

  Tensor grow(const Tensor& x) {
    const int axis = choose_.between(0, 3);
    switch (choose_.between(0, 18)) {
      case 0: return tanh(x);
      case 1: return relu(x + 0.123);
      case 2: return sigmoid(x) * x;
      case 3: return x + pick_for(x);
      case 4: return tanh(pick_for(x) * x);
      case 5: return where(x > 0.0123, x * 0.5, pick_for(x));
      case 6: return x - sum(x, {axis}, KeepAxes::yes) * 0.1;
      case 7: return x.size(axis) == 0 ? x : amax(x + stored(x.shape()), {axis}, KeepAxes::yes);
      case 8: return transpose(x, axis, choose_.between(0, 3));
      case 9:
        return slice(x, axis, choose_.between(0, x.size(axis) / 2),
                     x.size(axis) - (x.size(axis) > 0 && choose_.coin()));
      case 10: return x.count() > 3000 ? x : concat({x, broadcast_to(pick_for(x), x.shape())}, axis);
      case 11: return reshape(x, {x.size(1), x.size(0), x.size(3), x.size(2)});
      case 12: return stop_gradient(x) * 1 + cos(stored({x.size(3)}));
      case 13:
        return x.count() == 0 || x.size(3) < 3
                   ? x
                   : layer_norm(x + stored(x.shape()), stored({x.size(3)}), stored({x.size(3)}), 0.1);
      case 14: return x.count() == 0 ? x : batch_norm_training(x, stored({x.size(3)}), stored({x.size(3)}), 0.1).output;
      case 15: return x.count() == 0 ? x : resize_bilinear(x, choose_.between(1, 6), choose_.between(1, 6));
      default: return x.shape().with(0, 1).count() == 0 || x.count() > 3000 ? -x : layer(x);
    }
  }

  // The patterns that the passes for convolutions look for.
  Tensor layer(Tensor x) {
    const int64_t channels = choose_.among<int64_t>({x.size(3), 3, 16});
    int64_t kernel = choose_.among({1, 3});
    if (choose_.coin()) {
      const Tensor coarse = conv2d(x, stored({16, 1, 1, x.size(3)}), {.stride = 2});
      x = concat({x, resize_bilinear(coarse, x.size(1), x.size(2))}, 3);
      kernel = 1;
    }
    Tensor y = conv2d(x, stored({channels, kernel, kernel, x.size(3)}) * 0.2,
                      choose_.coin() ? stored({channels}) : Tensor(), {.padding = static_cast<int>(kernel / 2)});
    if (choose_.coin())
      y = batch_norm(y, stored({channels}), stored({channels}), stored({channels}), stored({channels}) + 2);
    if (choose_.coin()) y = pick_for(y) + y;
    return choose_.coin() ? prelu(y, stored({channels})) : gelu(y);
  }

  Chooser choose_;
  Tensors pool_;
};

}  // namespace fovea::testing
